// The loops of convolutions that are not matrix products: those of depthwise convolutions, and the changes of
// basis in Winograd's F(2x2, 3x3), which computes 4 pixels with 16 multiplications instead of 36.
#pragma once

#include <array>
#include <cstdint>

namespace reel::cpu {

/// For a depthwise convolution: one row of the output's gradient, and the rows of the image that its windows cover.
/// Both are channels-last.
struct DepthwiseRow {
  const float *grad, *x;
  int64_t channels, grad_width, x_width;
  int64_t stride, padding, dilation, kernel_width;  ///< Along the row.
  int64_t x_rows, x_row_step;                       ///< The step is in floats.
};

/// Adds the row's part of the weight gradient to `sums`, which is [x_rows, kernel_width, channels].
using DepthwiseLoop = void (*)(const DepthwiseRow& row, float* sums);
DepthwiseLoop depthwise_loop();

/// A row of channels-last pixels, or with a step of 0, one pixel that stands for all.
template <class T>
struct Pixels {
  T* first;
  int64_t step;
};

/// Adds a * b to `sums`, for each channel of each pixel. It serves all three ops of an f64 depthwise convolution.
using PixelLoop = void (*)(Pixels<double> sums, Pixels<const double> a, Pixels<const double> b, int64_t pixels,
                           int64_t channels);
PixelLoop pixel_loop();

/// For Winograd's transforms: the addresses of a square of positions, row by row. At each address the channels are
/// contiguous.
using Square = std::array<float*, 16>;

/// Likewise, for positions that are evenly spaced.
struct Spaced {
  float* operator[](int64_t position) const { return first + position * stride; }

  float* first;
  int64_t stride;
};

using WinogradLoop = void (*)(const Square& from, Spaced to, int64_t channels);

/// Returns whether everything that it wrote is finite.
using WinogradLoopBack = bool (*)(Spaced from, const Square& to, int64_t channels);

/// The `from_` transforms give the 4x4 factors that are multiplied. The `to_` transforms turn 4x4 products into
/// results.
struct WinogradLoops {
  WinogradLoop from_image;     ///< 4x4 pixels.
  WinogradLoop from_kernel;    ///< 3x3 weights.
  WinogradLoop from_gradient;  ///< The gradient of 2x2 output pixels.
  WinogradLoopBack to_image;   ///< 2x2 pixels.
  WinogradLoopBack to_kernel;  ///< The gradient of 3x3 weights.
};
WinogradLoops winograd_loops();

}  // namespace reel::cpu
