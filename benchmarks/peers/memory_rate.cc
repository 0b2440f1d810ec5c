// Prints the rate in GB/s at which one thread reads 512 MB: the best of several tries, with 1 to 16 streams at once.
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <iostream>

#include "benchmarks/measure.h"

namespace {

using Line = uint64_t __attribute__((vector_size(64)));

constexpr size_t bytes = size_t{1} << 29, huge_page = size_t{1} << 21;

volatile uint64_t sink;

template <size_t Streams>
double rate(const Line* lines) {
  constexpr size_t length = bytes / sizeof(Line) / Streams - 5;  // So that the streams do not share cache sets.
  const auto read = [&](int64_t) {
    Line total = {};
    for (size_t i = 0; i < length; ++i) {
      for (size_t stream = 0; stream < Streams; ++stream) total ^= lines[stream * length + i];
    }
    for (int lane = 0; lane < 8; ++lane) sink = total[lane];
  };
  return Streams * length * sizeof(Line) / reel::bench::time_ms(read, 1) / 1e6;
}

}  // namespace

int main() {
  void* memory = std::aligned_alloc(huge_page, bytes);
  if (!memory) return EXIT_FAILURE;
  madvise(memory, bytes, MADV_HUGEPAGE);
  std::memset(memory, 1, bytes);
  const auto* lines = static_cast<const Line*>(memory);
  double best = 0;
  for (int i = 0; i < 3; ++i) best = std::max({best, rate<1>(lines), rate<4>(lines), rate<8>(lines), rate<16>(lines)});
  std::cout << best << '\n';
}
