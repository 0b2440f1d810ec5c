// The loops of a batch norm that is fused with max pooling; see ops/internal/pooled_norm.h.
#pragma once

#include <cstdint>

#include "reel/device/cpu/simd/norm_loops.h"

namespace reel::cpu {

/// One row of windows in a channels-last image.
struct WindowRow {
  int64_t channels, windows;
  int64_t height, width;  ///< Of a window.
  int64_t row_stride;     ///< Of the image.
  NormLine<const float*> lines;
};

struct PooledNormLoops {
  /// Finds the first maximum or NaN of the normalized values in each window.
  void (*pool)(const WindowRow& row, const float* x, float* pooled, float* winners, uint8_t* choices);

  /// Computes the norm's backward op for the pooled gradient. `of_x` may be `x`.
  void (*pull_back)(const WindowRow& row, const float* grad, const uint8_t* choices, const float* x, float* of_x);
};
PooledNormLoops pooled_norm_loops();

}  // namespace reel::cpu
