// Statistics beyond the mean and the variance, with the forms of the reductions.
#pragma once

#include "reel/core/tensor.h"
#include "reel/ops/axes.h"

#pragma GCC visibility push(default)

namespace reel {

/// The standard deviation: the square root of `var`. Where it is 0, so is its gradient.
Tensor stddev(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);

}  // namespace reel

#pragma GCC visibility pop
