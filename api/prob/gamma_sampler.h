// Draws from the gamma distribution with a rate of 1. They are logarithms, because half of those for a concentration of
// 0.001 are under 1e-300. All tensors are f64.
#pragma once

#include "reel/core/tensor.h"

namespace reel::prob::detail {

/// Exact draws in `shape`, to which the concentration broadcasts. Their derivative is `log_gamma_slope`.
Tensor log_gamma_noise(const Shape& shape, const Tensor& concentration);

/// The derivative of `log_x` for the concentration, with the distribution function at `x` held fixed.
Tensor log_gamma_slope(const Tensor& concentration, const Tensor& log_x);

}  // namespace reel::prob::detail
