// Normalisation. Where the mean is taken out, values whose mean dwarfs their spread give the same result as the centred
// values.
#pragma once

#include <optional>
#include <tuple>

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel {

struct NormOptions {
  Tensor weight = {};  ///< Scales the normalised values, if defined.
  Tensor bias = {};    ///< Shifts them, if defined.
  double eps = 1e-5;   ///< Is added to the variance.
};

/// The statistics have one value for each channel and carry no gradient. The variance has the divisor n.
/// For f16 and bf16 inputs they are f32.
struct BatchNormResult {
  Tensor output;
  Tensor mean;
  Tensor variance;
  auto fields() { return std::tie(output, mean, variance); }
};

/// Normalises each channel of `x`, [batch, channels, ...], by its own statistics, as in training.
BatchNormResult batch_norm(const Tensor& x, const NormOptions& options = {});

/// Normalises each channel by the given statistics, as in evaluation.
Tensor batch_norm(const Tensor& x, const Tensor& mean, const Tensor& variance, const NormOptions& options = {});

/// Normalises over the last axes, whose sizes are `normalized_shape`. The weight and the bias have that shape too.
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const NormOptions& options = {});

/// Normalises each example of `x`, [batch, channels, ...], over each of `groups` equal runs of channels. The weight and
/// the bias are [channels].
Tensor group_norm(const Tensor& x, int64_t groups, const NormOptions& options = {});

struct RmsNormOptions {
  Tensor weight = {};              ///< Scales the normalised values, if defined.
  std::optional<double> eps = {};  ///< Is added to the mean square. If left out, it is 2^-23, or 2^-52 for f64.
};

/// Divides by the root mean square over the last axes, whose sizes are `normalized_shape`, as the weight's are.
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const RmsNormOptions& options = {});

}  // namespace reel

#pragma GCC visibility pop
