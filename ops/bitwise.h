// Elementwise ops on the bits of integers, in two's complement. On bools, all but the shifts are the logical ops.
#pragma once

#include "reel/ops/operand.h"

#pragma GCC visibility push(default)

namespace reel {

Tensor bitwise_and(Operand a, Operand b);
Tensor bitwise_or(Operand a, Operand b);
Tensor bitwise_xor(Operand a, Operand b);
Tensor bitwise_invert(Operand x);

/// A shift to the right keeps the sign. A count that is negative, or at least the dtype's width, shifts every bit out.
/// These have no operators, since `<<` prints a tensor.
Tensor bitwise_left_shift(Operand x, Operand count);
Tensor bitwise_right_shift(Operand x, Operand count);

inline Tensor operator&(Operand a, Operand b) { return bitwise_and(std::move(a), std::move(b)); }
inline Tensor operator|(Operand a, Operand b) { return bitwise_or(std::move(a), std::move(b)); }
inline Tensor operator^(Operand a, Operand b) { return bitwise_xor(std::move(a), std::move(b)); }
inline Tensor operator~(Operand x) { return bitwise_invert(std::move(x)); }

/// These give `a` a new value. Other copies of the old one do not change.
inline Tensor& operator&=(Tensor& a, Operand b) { return a = bitwise_and(a, std::move(b)); }
inline Tensor& operator|=(Tensor& a, Operand b) { return a = bitwise_or(a, std::move(b)); }
inline Tensor& operator^=(Tensor& a, Operand b) { return a = bitwise_xor(a, std::move(b)); }

}  // namespace reel

#pragma GCC visibility pop
