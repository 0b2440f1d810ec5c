// Reductions. Each takes the forms `sum(x)`, `sum(x, 0)` and `sum(x, {0, 1}, /*keepdims=*/true)`.
#pragma once

#include "reel/core/tensor.h"
#include "reel/ops/axes.h"

#pragma GCC visibility push(default)

namespace reel {

/// Integers and bools give i64, except that u64 stays u64. The rounding error of a sum of floats grows only with the
/// logarithm of the number of terms.
Tensor sum(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

/// Integers and bools give the default dtype. The mean of no elements is NaN.
Tensor mean(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

/// The variance, with the divisor `n - correction`.
Tensor var(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);

/// The result is NaN if any element is NaN. Tied elements share the gradient evenly. An empty axis is an error.
Tensor max(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor min(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

/// The i64 position of the first maximum or minimum, or of the first NaN if there is one. Over several axes, positions
/// count in row-major order.
Tensor argmax(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor argmin(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

/// Whether every element is non-zero.
Tensor all(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

/// Whether any element is non-zero.
Tensor any(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

/// Undoes broadcasting: sums `x` down to `shape`, which must broadcast to the shape of `x`.
Tensor sum_to(const Tensor& x, const Shape& shape);

}  // namespace reel

#pragma GCC visibility pop
