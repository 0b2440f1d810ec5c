// Elementwise ops on the bits of integers, in two's complement. On bools, and, or, xor and invert are the logical ops.
#pragma once

#include "reel/core/mistakes.h"
#include "reel/ops/operand.h"

#pragma GCC visibility push(default)

namespace reel {

Tensor bitwise_and(Operand a, Operand b);
Tensor bitwise_or(Operand a, Operand b);
Tensor bitwise_xor(Operand a, Operand b);
Tensor bitwise_invert(Operand x);

/// A right shift of a signed integer keeps the sign. A count that is negative, or at least the dtype's width, shifts
/// every bit out. The shifts have no operators, since `<<` prints a tensor.
Tensor bitwise_left_shift(Operand x, Operand count);
Tensor bitwise_right_shift(Operand x, Operand count);

inline Tensor operator&(Operand a, Operand b) { return bitwise_and(std::move(a), std::move(b)); }
inline Tensor operator|(Operand a, Operand b) { return bitwise_or(std::move(a), std::move(b)); }
inline Tensor operator^(Operand a, Operand b) { return bitwise_xor(std::move(a), std::move(b)); }
inline Tensor operator~(Operand x) { return bitwise_invert(std::move(x)); }

/// `a &= b` means `a = a & b`. Nothing is written in place, so other copies of `a` keep the old value.
inline Tensor& operator&=(Tensor& a, Operand b) { return a = bitwise_and(a, std::move(b)); }
inline Tensor& operator|=(Tensor& a, Operand b) { return a = bitwise_or(a, std::move(b)); }
inline Tensor& operator^=(Tensor& a, Operand b) { return a = bitwise_xor(a, std::move(b)); }

REEL_MISTAKE("write `bitwise_left_shift(x, count)`") Tensor operator<<(const Tensor& x, Operand count);
REEL_MISTAKE("write `bitwise_right_shift(x, count)`") Tensor operator>>(const Tensor& x, Operand count);
REEL_MISTAKE(
    "a temporary such as x[i] cannot be changed: write `x = at(x, i).set(x[i] & value)`; "
    "for a Variable, `w.assign(w & value)`")
void operator&=(Tensor&& temporary, Operand value);
REEL_MISTAKE(
    "a temporary such as x[i] cannot be changed: write `x = at(x, i).set(x[i] | value)`; "
    "for a Variable, `w.assign(w | value)`")
void operator|=(Tensor&& temporary, Operand value);
REEL_MISTAKE(
    "a temporary such as x[i] cannot be changed: write `x = at(x, i).set(x[i] ^ value)`; "
    "for a Variable, `w.assign(w ^ value)`")
void operator^=(Tensor&& temporary, Operand value);

}  // namespace reel

#pragma GCC visibility pop
