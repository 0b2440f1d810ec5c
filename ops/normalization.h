// Normalisation. The norms that subtract a mean stay accurate even if the mean is far larger than the spread.
#pragma once

#include <optional>
#include <tuple>

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel {

struct NormOptions {
  Tensor weight = {};  ///< If defined, it multiplies the normalised values.
  Tensor bias = {};    ///< If defined, it is added after the weight is applied.
  double eps = 1e-5;   ///< Added to the variance.
};

/// The mean and the variance have one value for each channel, and carry no gradient. The variance is the biased one,
/// with the divisor n. For f16 and bf16 inputs, both statistics are f32.
struct BatchNormResult {
  Tensor output;
  Tensor mean;
  Tensor variance;
  auto fields() { return std::tie(output, mean, variance); }
};

/// Batch norm as in training: normalises each channel by the statistics of `x` itself. `x` is [batch, channels, ...].
BatchNormResult batch_norm(const Tensor& x, const NormOptions& options = {});

/// Batch norm as in evaluation: normalises each channel by the given statistics.
Tensor batch_norm(const Tensor& x, const Tensor& mean, const Tensor& variance, const NormOptions& options = {});

/// Normalises over the last axes, whose sizes are `normalized_shape`. The weight and the bias have that shape too.
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const NormOptions& options = {});

/// Splits the channels into `groups` equal groups, and normalises each group of each example. `x` is
/// [batch, channels, ...]. The weight and the bias are [channels].
Tensor group_norm(const Tensor& x, int64_t groups, const NormOptions& options = {});

struct RmsNormOptions {
  Tensor weight = {};              ///< If defined, it multiplies the normalised values.
  std::optional<double> eps = {};  ///< Added to the mean square. The default is 2^-23, or 2^-52 for f64.
};

/// Divides by the root mean square over the last axes, whose sizes are `normalized_shape`. The weight has that shape
/// too.
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const RmsNormOptions& options = {});

}  // namespace reel

#pragma GCC visibility pop
