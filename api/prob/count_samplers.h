// Exact draws of counts, in a time that does not grow with the parameters. All tensors are f64, and the parameters
// broadcast to `shape`.
#pragma once

#include "reel/core/tensor.h"

namespace reel::prob::detail {

Tensor draw_poisson(const Shape& shape, const Tensor& rate);

/// The probability is at most 1/2.
Tensor draw_binomial(const Shape& shape, const Tensor& trials, const Tensor& probability);

}  // namespace reel::prob::detail
