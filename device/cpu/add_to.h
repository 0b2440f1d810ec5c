// Adding one array to another, as kernels do with the partial sums of their threads.
#pragma once

#include <cstdint>

namespace reel::cpu {

template <class T>
void add_to(T* __restrict totals, const T* __restrict terms, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) totals[i] += terms[i];
}

}  // namespace reel::cpu
