// Exact draws by rejection, in a time that does not grow with the parameters. All tensors are f64, and the parameters
// broadcast to `shape`.
#pragma once

#include "reel/core/tensor.h"

namespace reel::prob::detail {

/// The logarithms of uniform f64 values in (0, 1].
Tensor log_uniform_noise(const Shape& shape, Device device);

/// The logarithms of draws from the gamma distribution with a rate of 1. They are logarithms because half of the draws
/// for a concentration of 0.001 are below 1e-300. Their derivative is `log_gamma_slope`.
Tensor log_gamma_noise(const Shape& shape, const Tensor& concentration);

/// The derivative of `log_x` with respect to the concentration, with the distribution function at `x` held fixed.
Tensor log_gamma_slope(const Tensor& concentration, const Tensor& log_x);

/// Poisson counts.
Tensor draw_poisson(const Shape& shape, const Tensor& rate);

/// Binomial counts. The probability must be at most 1/2.
Tensor draw_binomial(const Shape& shape, const Tensor& trials, const Tensor& probability);

}  // namespace reel::prob::detail
