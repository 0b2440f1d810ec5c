// Convolution, with PyTorch's layouts.
#pragma once

#include "reel/core/tensor.h"
#include "reel/ops/size2d.h"
#include "reel/ops/size3d.h"

#pragma GCC visibility push(default)

namespace reel {

struct Conv1dOptions {
  int64_t stride = 1;
  int64_t padding = 0;  ///< Zeros on each side.
  int64_t dilation = 1;
  int64_t groups = 1;
};

struct Conv2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;  ///< Zeros on each side.
  Size2d dilation = 1;
  int64_t groups = 1;
};

struct Conv3dOptions {
  Size3d stride = 1;
  Size3d padding = 0;  ///< Zeros on each side.
  Size3d dilation = 1;
  int64_t groups = 1;
};

/// The cross-correlation of `x`, [batch, in, height, width] or one image without the batch axis, with `weight`,
/// [out, in / groups, height, width], plus `bias`, [out], if that is defined. The result lies channels-last.
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Conv2dOptions& options = {});
Tensor conv2d(const Tensor& x, const Tensor& weight, const Conv2dOptions& options = {});

/// The same over [batch, in, length]; and over [batch, in, depth, height, width].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Conv1dOptions& options = {});
Tensor conv1d(const Tensor& x, const Tensor& weight, const Conv1dOptions& options = {});
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Conv3dOptions& options = {});
Tensor conv3d(const Tensor& x, const Tensor& weight, const Conv3dOptions& options = {});

struct ConvTranspose1dOptions {
  int64_t stride = 1;
  int64_t padding = 0;         ///< Is cut from each side of the result.
  int64_t output_padding = 0;  ///< Lengthens its end. Less than the stride, or than the dilation.
  int64_t dilation = 1;
  int64_t groups = 1;
};

struct ConvTranspose2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;         ///< Is cut from each side of the result.
  Size2d output_padding = 0;  ///< Lengthens its end. Less than the stride, or than the dilation.
  Size2d dilation = 1;
  int64_t groups = 1;
};

struct ConvTranspose3dOptions {
  Size3d stride = 1;
  Size3d padding = 0;         ///< Is cut from each side of the result.
  Size3d output_padding = 0;  ///< Lengthens its end. Less than the stride, or than the dilation.
  Size3d dilation = 1;
  int64_t groups = 1;
};

/// The gradient of a convolution for its input, plus `bias`. The weight is [in, out / groups, ...], and a spatial size
/// `n` becomes `(n - 1) * stride + dilation * (kernel - 1) + 1 - 2 * padding + output_padding`.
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
