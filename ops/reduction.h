// Reductions. Each takes the forms `sum(x)`, `sum(x, 0)` and `sum(x, {0, 1}, /*keepdims=*/true)`.
#pragma once

#include "reel/core/tensor.h"
#include "reel/ops/axes.h"

#pragma GCC visibility push(default)

namespace reel {

/// Integers and bools give i64. The error of a sum of floats grows with the logarithm of their number.
Tensor sum(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

/// Integers and bools give the default dtype. The mean of nothing is NaN.
Tensor mean(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

/// The variance, with the divisor `n - correction`.
Tensor var(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);

/// NaN if any element is. Tied elements share the gradient evenly. An empty axis is an error.
Tensor max(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor min(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

/// The i64 position of the first extreme, or of the first NaN. Over several axes it counts in row-major order.
Tensor argmax(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor argmin(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

/// Whether all, or any, of the elements are not zero.
Tensor all(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor any(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

/// Undoes broadcasting: sums `x` down to a `shape` that broadcasts to the shape of `x`.
Tensor sum_to(const Tensor& x, const Shape& shape);

}  // namespace reel

#pragma GCC visibility pop
