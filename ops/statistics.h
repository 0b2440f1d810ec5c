// Statistics beyond the mean and the variance. Their axes are given as for `sum`.
#pragma once

#include "reel/core/tensor.h"
#include "reel/ops/axes.h"

#pragma GCC visibility push(default)

namespace reel {

/// The standard deviation, which is the square root of `var`. Where it is 0, its gradient is 0 too.
Tensor stddev(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);

}  // namespace reel

#pragma GCC visibility pop
