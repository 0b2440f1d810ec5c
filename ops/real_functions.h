// Elementwise real functions. Integers and bools give the default dtype.
#pragma once

#include "reel/ops/operand.h"

#pragma GCC visibility push(default)

namespace reel {

Tensor exp(Operand x);
Tensor log(Operand x);
Tensor log2(Operand x);
Tensor log10(Operand x);

/// `exp(x) - 1`, accurate near 0.
Tensor expm1(Operand x);

/// `log(1 + x)`, accurate near 0.
Tensor log1p(Operand x);

Tensor sqrt(Operand x);

/// `1 / sqrt(x)`.
Tensor rsqrt(Operand x);

/// `1 / x`.
Tensor reciprocal(Operand x);

/// Unary plus: returns `x` unchanged. Unlike the other functions here, it keeps an integer dtype.
Tensor positive(Operand x);

Tensor sin(Operand x);
Tensor cos(Operand x);
Tensor erf(Operand x);

}  // namespace reel

#pragma GCC visibility pop
