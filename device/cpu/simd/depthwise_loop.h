// The gradient of the weight in a convolution that has a group for each channel.
#pragma once

#include <cstdint>

namespace reel::cpu {

/// One row of the result's gradient, and the rows of the image that its windows cover. Both lie channels-last.
struct DepthwiseRow {
  const float *grad, *x;
  int64_t channels, grad_width, x_width;
  int64_t stride, padding, dilation, kernel_width;  ///< Along the row.
  int64_t x_rows, x_row_step;                       ///< The step is in floats.
};

/// Adds to `sums`, which is [x_rows, kernel_width, channels].
using DepthwiseLoop = void (*)(const DepthwiseRow& row, float* sums);
DepthwiseLoop depthwise_loop();

}  // namespace reel::cpu
