// Elementwise real functions. Integers and bools give the default dtype.
#pragma once

#include "reel/ops/operand.h"

#pragma GCC visibility push(default)

namespace reel {

Tensor exp(Operand x);
Tensor log(Operand x);
Tensor log2(Operand x);
Tensor log10(Operand x);

/// `exp(x) - 1` and `log(1 + x)`, accurate near 0.
Tensor expm1(Operand x);
Tensor log1p(Operand x);

Tensor sqrt(Operand x);

/// `1 / sqrt(x)`.
Tensor rsqrt(Operand x);

/// `1 / x`.
Tensor reciprocal(Operand x);

/// `x` itself, in its own dtype.
Tensor positive(Operand x);

Tensor sin(Operand x);
Tensor cos(Operand x);
Tensor erf(Operand x);

}  // namespace reel

#pragma GCC visibility pop
