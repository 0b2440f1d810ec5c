// The number of threads that the CPU's kernels use.
#include <catch2/catch_test_macros.hpp>
#include <string>
#include <thread>

#include "reel/reel.h"
#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;

TEST_CASE("the thread count holds for every thread, is checked, and does not change exact results") {
  const int original = thread_count();
  CHECK(original >= 1);
  for (const int count : {1, 3}) {
    set_thread_count(count);
    int seen_elsewhere = 0;
    std::thread([&] { seen_elsewhere = thread_count(); }).join();
    CHECK(seen_elsewhere == count);
    CHECK(sum(arange(1'000'000) * 2).item<int64_t>() == 999'999'000'000);
  }
  for (const int count : {0, -1, 1025}) {
    expect_error([&] { set_thread_count(count); }, {"set_thread_count", std::to_string(count)});
  }
  CHECK(thread_count() == 3);
  set_thread_count(original);
}
