// Special functions, with SciPy's definitions. Integers and bools give the default dtype. `erf` is in real_functions.h.
#pragma once

#include <cstdint>

#include "reel/ops/axes.h"
#include "reel/ops/operand.h"

#pragma GCC visibility push(default)

namespace reel {

/// `1 - erf(x)`, accurate for large `x`; and the inverse of `erf`.
Tensor erfc(Operand x);
Tensor erfinv(Operand x);

/// The logarithm of the magnitude of the gamma function; and its derivative.
Tensor lgamma(Operand x);
Tensor digamma(Operand x);

/// A derivative of `digamma`. The order is from 0 to 170, the last whose factorial f64 holds.
Tensor polygamma(int64_t order, Operand x);

/// `x * log(y)`, but 0 where `x` is 0 and `y` is not NaN.
Tensor xlogy(Operand x, Operand y);

/// `log(exp(a) + exp(b))` and `log(sum(exp(x)))`, without overflow or underflow. If every term is -inf, the result is
/// -inf and its gradient is 0. `logsumexp` takes the forms of `sum`.
Tensor logaddexp(Operand a, Operand b);
Tensor logsumexp(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

}  // namespace reel

#pragma GCC visibility pop
