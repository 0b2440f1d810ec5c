// Elementwise rounding, and other ops on the representation of floats.
#pragma once

#include "reel/ops/operand.h"

#pragma GCC visibility push(default)

namespace reel {

/// The whole number below, above, nearest, and towards 0, in the dtype of `x`. `round` takes a half to the even
/// neighbour. Integers and bools stay as they are. The derivative is 0.
Tensor floor(Operand x);
Tensor ceil(Operand x);
Tensor round(Operand x);
Tensor trunc(Operand x);

/// The magnitude of `x` with the sign bit of `sign`. Its derivative at 0 is 0. Integers and bools give the default
/// dtype.
Tensor copysign(Operand x, Operand sign);

/// The neighbour of `x` in its dtype that lies towards `target`. The gradient goes to `x`. Integers and bools give the
/// default dtype.
Tensor nextafter(Operand x, Operand target);

}  // namespace reel

#pragma GCC visibility pop
