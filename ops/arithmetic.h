// Elementwise arithmetic. Operands broadcast as in NumPy, and their dtypes are promoted as in PyTorch.
// Integer arithmetic wraps on overflow.
#pragma once

#include "reel/ops/operand.h"

#pragma GCC visibility push(default)

namespace reel {

Tensor add(Operand a, Operand b);
Tensor subtract(Operand a, Operand b);
Tensor multiply(Operand a, Operand b);

/// True division: integers give the default dtype.
Tensor divide(Operand a, Operand b);

/// Python's `//` and `%`: the quotient is rounded down, and the remainder has the sign of `b`.
/// Dividing an integer by 0 is an error.
Tensor floor_divide(Operand a, Operand b);
Tensor remainder(Operand a, Operand b);

/// `pow(0, 0)` is 1, with a gradient of 0. An integer to a negative integer power is an error.
Tensor pow(Operand base, Operand exponent);

/// NaN if either is NaN. Equal operands share the gradient evenly.
Tensor maximum(Operand a, Operand b);
Tensor minimum(Operand a, Operand b);

/// `x` held within the bounds. At a bound, the gradient goes to `x`.
Tensor clip(Operand x, Operand low, Operand high);

Tensor negative(Operand x);
Tensor square(Operand x);

/// Its derivative at 0 is 0.
Tensor abs(Operand x);

/// -1, 0 or 1; NaN for NaN.
Tensor sign(Operand x);

Tensor operator+(Operand a, Operand b);
Tensor operator-(Operand a, Operand b);
Tensor operator*(Operand a, Operand b);
Tensor operator/(Operand a, Operand b);
inline Tensor operator%(Operand a, Operand b) { return remainder(std::move(a), std::move(b)); }
inline Tensor operator-(Operand x) { return negative(std::move(x)); }

/// These give `a` a new value. Other copies of the old one do not change.
inline Tensor& operator+=(Tensor& a, Operand b) { return a = add(a, std::move(b)); }
inline Tensor& operator-=(Tensor& a, Operand b) { return a = subtract(a, std::move(b)); }
inline Tensor& operator*=(Tensor& a, Operand b) { return a = multiply(a, std::move(b)); }
inline Tensor& operator/=(Tensor& a, Operand b) { return a = divide(a, std::move(b)); }

}  // namespace reel

#pragma GCC visibility pop
