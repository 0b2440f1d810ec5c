#include <malloc.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <fstream>
#include <iostream>

#include "reel/device/cpu/threads.h"
#include "tests/embedding/learner.h"

namespace reel::testing {
namespace {

// In MiB.
struct Usage {
  double heap, resident;
};

Usage usage() {
  malloc_trim(0);
  const struct mallinfo heap = mallinfo();
  double mapped = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return {static_cast<double>(heap.uordblks + heap.hblkhd) / 0x1p20, resident * getpagesize() / 0x1p20};
}

}  // namespace

// A new shape comes every 50 steps, so every cache fills, and then has to evict. The first half of each round has
// shapes of its own. The second starts with no plans and has the same ones every time, so it must end with the same
// memory.
TEST_CASE("memory stays flat over 100,000 training steps with changing shapes") {
  Learner eager(false), traced(true);
  const auto usage_after = [&](int64_t first_shape) {
    double loss = 0;
    for (int64_t step = 0; step < 10'000; ++step) {
      const int64_t shape = (first_shape + step / 50 + step % 3) * 1009 % 2048;
      loss = (step % 2 == 0 ? eager : traced).step(1 + shape % 64, 1 + shape / 64);
    }
    CHECK(std::isfinite(loss));
    const Usage now = usage();
    std::cout << now.heap << " MiB of heap, " << now.resident << " MiB resident\n";
    return now;
  };
  std::vector<Usage> ends;
  for (int64_t round = 1; round <= 5; ++round) {
    const Usage halfway = usage_after(300 * round);
    set_thread_count(thread_count());  // This drops the plans.
    ends.push_back(usage_after(0));
    CHECK(halfway.heap < 1.5 * ends[0].heap);  // Their cache evicts a quarter at a time.
  }
  // One block of 32 bytes in each step would add 1.8 MiB.
  CHECK(ends.back().heap - ends[1].heap < 1.5);
  CHECK(ends.back().resident - ends[1].resident < 8);
}

}  // namespace reel::testing
