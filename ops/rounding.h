// Elementwise rounding, and other ops on the representation of floats.
#pragma once

#include "reel/ops/operand.h"

#pragma GCC visibility push(default)

namespace reel {

/// These four round to a whole number, in the dtype of `x`: `floor` down, `ceil` up, `round` to the nearest, and
/// `trunc` towards 0. `round` takes a half to the even neighbour. Integers and bools stay as they are. The derivative
/// is 0.
Tensor floor(Operand x);
Tensor ceil(Operand x);
Tensor round(Operand x);
Tensor trunc(Operand x);

/// The magnitude of `x` with the sign bit of `sign`. Its derivative at 0 is 0. Integers and bools give the default
/// dtype.
Tensor copysign(Operand x, Operand sign);

/// The next value of the dtype after `x`, in the direction of `target`. The gradient goes to `x`. Integers and bools
/// give the default dtype.
Tensor nextafter(Operand x, Operand target);

}  // namespace reel

#pragma GCC visibility pop
