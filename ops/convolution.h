// Convolution, with PyTorch's layouts.
#pragma once

#include "reel/core/tensor.h"
#include "reel/ops/size2d.h"
#include "reel/ops/size3d.h"

#pragma GCC visibility push(default)

namespace reel {

struct Conv1dOptions {
  int64_t stride = 1;
  int64_t padding = 0;  ///< The number of zeros that are added on each side.
  int64_t dilation = 1;
  int64_t groups = 1;
};

struct Conv2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;  ///< The number of zeros that are added on each side.
  Size2d dilation = 1;
  int64_t groups = 1;
};

struct Conv3dOptions {
  Size3d stride = 1;
  Size3d padding = 0;  ///< The number of zeros that are added on each side.
  Size3d dilation = 1;
  int64_t groups = 1;
};

/// The cross-correlation of `x` with `weight`, plus `bias` if it is defined. `x` is [batch, in, height, width], or one
/// image without the batch axis. `weight` is [out, in / groups, height, width], and `bias` is [out]. The result is
/// stored channels-last.
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Conv2dOptions& options = {});
Tensor conv2d(const Tensor& x, const Tensor& weight, const Conv2dOptions& options = {});

/// Like conv2d, for an `x` of [batch, in, length].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Conv1dOptions& options = {});
Tensor conv1d(const Tensor& x, const Tensor& weight, const Conv1dOptions& options = {});

/// Like conv2d, for an `x` of [batch, in, depth, height, width].
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Conv3dOptions& options = {});
Tensor conv3d(const Tensor& x, const Tensor& weight, const Conv3dOptions& options = {});

struct ConvTranspose1dOptions {
  int64_t stride = 1;
  int64_t padding = 0;         ///< The number of elements that are cut from each side of the result.
  int64_t output_padding = 0;  ///< Added to the result's size. Must be below the stride or the dilation.
  int64_t dilation = 1;
  int64_t groups = 1;
};

struct ConvTranspose2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;         ///< The number of elements that are cut from each side of the result.
  Size2d output_padding = 0;  ///< Added to the result's size. Must be below the stride or the dilation.
  Size2d dilation = 1;
  int64_t groups = 1;
};

struct ConvTranspose3dOptions {
  Size3d stride = 1;
  Size3d padding = 0;         ///< The number of elements that are cut from each side of the result.
  Size3d output_padding = 0;  ///< Added to the result's size. Must be below the stride or the dilation.
  Size3d dilation = 1;
  int64_t groups = 1;
};

/// Transposed convolution, which is the gradient of a convolution with respect to its input, plus `bias`. The weight is
/// [in, out / groups, ...]. A spatial size `n` becomes
/// `(n - 1) * stride + dilation * (kernel - 1) + 1 - 2 * padding + output_padding`.
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose1dOptions& options = {});
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const ConvTranspose1dOptions& options = {});
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose2dOptions& options = {});
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const ConvTranspose2dOptions& options = {});
Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose3dOptions& options = {});
Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const ConvTranspose3dOptions& options = {});

}  // namespace reel

#pragma GCC visibility pop
