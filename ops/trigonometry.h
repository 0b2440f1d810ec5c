// Elementwise trigonometric and hyperbolic functions, in radians. Integers and bools give the default dtype.
// `sin` and `cos` are in real_functions.h, and `tanh` is in activation.h.
#pragma once

#include "reel/ops/operand.h"

#pragma GCC visibility push(default)

namespace reel {

Tensor tan(Operand x);
Tensor asin(Operand x);
Tensor acos(Operand x);
Tensor atan(Operand x);

Tensor sinh(Operand x);
Tensor cosh(Operand x);
Tensor asinh(Operand x);
Tensor acosh(Operand x);
Tensor atanh(Operand x);

/// The angle of the point (x, y), from -pi to pi. The gradient at the origin is 0.
Tensor atan2(Operand y, Operand x);

/// `sqrt(x * x + y * y)`, without intermediate overflow or underflow. The gradient at the origin is 0.
Tensor hypot(Operand x, Operand y);

}  // namespace reel

#pragma GCC visibility pop
