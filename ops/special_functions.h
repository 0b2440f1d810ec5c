// Special functions, with SciPy's definitions. Integers and bools give the default dtype. `erf` is in real_functions.h.
#pragma once

#include <cstdint>

#include "reel/ops/axes.h"
#include "reel/ops/operand.h"

#pragma GCC visibility push(default)

namespace reel {

/// `1 - erf(x)`, accurate for large `x`.
Tensor erfc(Operand x);

/// The inverse of `erf`.
Tensor erfinv(Operand x);

/// The logarithm of the magnitude of the gamma function.
Tensor lgamma(Operand x);

/// The derivative of `lgamma`.
Tensor digamma(Operand x);

/// The derivative of `digamma` of the given order. The order is from 0 to 170, since f64 cannot hold a larger
/// factorial.
Tensor polygamma(int64_t order, Operand x);

/// `x * log(y)`, but 0 where `x` is 0 and `y` is not NaN.
Tensor xlogy(Operand x, Operand y);

/// `log(exp(a) + exp(b))`, without overflow or underflow. If both terms are -inf, the result is -inf and its gradient
/// is 0.
Tensor logaddexp(Operand a, Operand b);

/// `log(sum(exp(x), axes, keepdims))`, without overflow or underflow. If every term is -inf, the result is -inf and its
/// gradient is 0.
Tensor logsumexp(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

}  // namespace reel

#pragma GCC visibility pop
