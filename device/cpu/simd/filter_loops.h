// The loops that slide a filter along a contiguous row.
#pragma once

#include <cstdint>
#include <span>

namespace reel::cpu {

/// Both loops read `x[offset + i]` for each of the `offsets`, and each `i` below `count`.
template <class T>
struct FilterLoops {
  static constexpr int64_t overrun = 64;  ///< They may read this many elements further.

  /// y[i] is `bias` plus the sum of those elements times the `weights`.
  void (*apply)(const T* x, std::span<const int64_t> offsets, const T* weights, T bias, T* y, int64_t count);

  /// For each offset, adds the sum of those elements times y[i] to one of the `sums`.
  void (*correlate)(const T* x, std::span<const int64_t> offsets, const T* y, int64_t count, double* sums);
};

template <class T>
FilterLoops<T> filter_loops();

}  // namespace reel::cpu
