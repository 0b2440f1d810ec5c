// Elementwise arithmetic. Operands broadcast as in NumPy, and their dtypes are promoted as in PyTorch. Integer
// arithmetic wraps around on overflow.
#pragma once

#include "reel/core/mistakes.h"
#include "reel/ops/operand.h"

#pragma GCC visibility push(default)

namespace reel {

Tensor add(Operand a, Operand b);
Tensor subtract(Operand a, Operand b);
Tensor multiply(Operand a, Operand b);

/// True division: integers give the default dtype.
Tensor divide(Operand a, Operand b);

/// Python's `//`: the quotient is rounded down. Dividing an integer by 0 is an error.
Tensor floor_divide(Operand a, Operand b);

/// Python's `%`: the remainder has the sign of `b`. Dividing an integer by 0 is an error.
Tensor remainder(Operand a, Operand b);

/// `pow(0, 0)` is 1, with a gradient of 0. An integer to a negative integer power is an error.
Tensor pow(Operand base, Operand exponent);

/// The result is NaN if either operand is NaN. Equal operands share the gradient evenly.
Tensor maximum(Operand a, Operand b);
Tensor minimum(Operand a, Operand b);

/// Limits `x` to the range from `low` to `high`. Where `x` equals a bound, the gradient goes to `x`.
Tensor clip(Operand x, Operand low, Operand high);

Tensor negative(Operand x);
Tensor square(Operand x);

/// The absolute value. Its derivative at 0 is 0.
Tensor abs(Operand x);

/// -1, 0 or 1, according to the sign of `x`. NaN gives NaN.
Tensor sign(Operand x);

Tensor operator+(Operand a, Operand b);
Tensor operator-(Operand a, Operand b);
Tensor operator*(Operand a, Operand b);
Tensor operator/(Operand a, Operand b);
inline Tensor operator%(Operand a, Operand b) { return remainder(std::move(a), std::move(b)); }
inline Tensor operator-(Operand x) { return negative(std::move(x)); }

/// `a += b` means `a = a + b`. Nothing is written in place, so other copies of `a` keep the old value.
inline Tensor& operator+=(Tensor& a, Operand b) { return a = add(a, std::move(b)); }
inline Tensor& operator-=(Tensor& a, Operand b) { return a = subtract(a, std::move(b)); }
inline Tensor& operator*=(Tensor& a, Operand b) { return a = multiply(a, std::move(b)); }
inline Tensor& operator/=(Tensor& a, Operand b) { return a = divide(a, std::move(b)); }
inline Tensor& operator%=(Tensor& a, Operand b) { return a = remainder(a, std::move(b)); }

REEL_MISTAKE("a temporary such as x[i] cannot be changed: write `x = at(x, i).add(value)`")
void operator+=(Tensor&& temporary, Operand value);
REEL_MISTAKE("a temporary such as x[i] cannot be changed: write `x = at(x, i).add(-value)`")
void operator-=(Tensor&& temporary, Operand value);
REEL_MISTAKE(
    "a temporary such as x[i] cannot be changed: write `x = at(x, i).set(x[i] * value)`; "
    "for a Variable, `w.assign(w * value)`")
void operator*=(Tensor&& temporary, Operand value);
REEL_MISTAKE(
    "a temporary such as x[i] cannot be changed: write `x = at(x, i).set(x[i] / value)`; "
    "for a Variable, `w.assign(w / value)`")
void operator/=(Tensor&& temporary, Operand value);

}  // namespace reel

#pragma GCC visibility pop
