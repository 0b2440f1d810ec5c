// Pooling over the last one, two or three axes of [batch, channels, ...], or of one example without the batch axis. A
// window that would reach past the padding is left out, as with PyTorch's `ceil_mode=False`.
#pragma once

#include <optional>

#include "reel/core/tensor.h"
#include "reel/ops/size2d.h"
#include "reel/ops/size3d.h"

#pragma GCC visibility push(default)

namespace reel {

struct MaxPool1dOptions {
  std::optional<int64_t> stride = {};  ///< The default is the kernel size.
  int64_t padding = 0;                 ///< At most half the kernel size.
};

struct MaxPool2dOptions {
  std::optional<Size2d> stride = {};  ///< The default is the kernel size.
  Size2d padding = 0;                 ///< At most half the kernel size.
};

struct MaxPool3dOptions {
  std::optional<Size3d> stride = {};  ///< The default is the kernel size.
  Size3d padding = 0;                 ///< At most half the kernel size.
};

/// The maximum of each window, or NaN if the window holds a NaN. The gradient goes to the window's first maximum.
Tensor max_pool1d(const Tensor& x, int64_t kernel_size, const MaxPool1dOptions& options = {});
Tensor max_pool2d(const Tensor& x, Size2d kernel_size, const MaxPool2dOptions& options = {});
Tensor max_pool3d(const Tensor& x, Size3d kernel_size, const MaxPool3dOptions& options = {});

struct AvgPool1dOptions {
  std::optional<int64_t> stride = {};  ///< The default is the kernel size.
  int64_t padding = 0;                 ///< At most half the kernel size.
  bool count_include_pad = true;       ///< Whether padding counts towards the divisor.
};

struct AvgPool2dOptions {
  std::optional<Size2d> stride = {};  ///< The default is the kernel size.
  Size2d padding = 0;                 ///< At most half the kernel size.
  bool count_include_pad = true;      ///< Whether padding counts towards the divisor.
};

struct AvgPool3dOptions {
  std::optional<Size3d> stride = {};  ///< The default is the kernel size.
  Size3d padding = 0;                 ///< At most half the kernel size.
  bool count_include_pad = true;      ///< Whether padding counts towards the divisor.
};

/// The mean of each window.
Tensor avg_pool1d(const Tensor& x, int64_t kernel_size, const AvgPool1dOptions& options = {});
Tensor avg_pool2d(const Tensor& x, Size2d kernel_size, const AvgPool2dOptions& options = {});
Tensor avg_pool3d(const Tensor& x, Size3d kernel_size, const AvgPool3dOptions& options = {});

/// Pooling to a given output size. On an axis that goes from `n` elements to `m`, window `i` starts at
/// `floor(i * n / m)`, and stops before `ceil((i + 1) * n / m)`.
Tensor adaptive_max_pool1d(const Tensor& x, int64_t output_size);
Tensor adaptive_max_pool2d(const Tensor& x, Size2d output_size);
Tensor adaptive_max_pool3d(const Tensor& x, Size3d output_size);
Tensor adaptive_avg_pool1d(const Tensor& x, int64_t output_size);
Tensor adaptive_avg_pool2d(const Tensor& x, Size2d output_size);
Tensor adaptive_avg_pool3d(const Tensor& x, Size3d output_size);

}  // namespace reel

#pragma GCC visibility pop
