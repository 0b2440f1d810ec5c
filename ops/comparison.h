// Elementwise comparisons and logical ops, which give bool tensors, and `where`.
#pragma once

#include "reel/ops/operand.h"

#pragma GCC visibility push(default)

namespace reel {

/// Integers are compared by value, so `x == -1` is false for every element of an unsigned `x`. Comparing a u64 tensor
/// with a signed one is an error, unless one of the two is 0-d.
Tensor equal(Operand a, Operand b);
Tensor not_equal(Operand a, Operand b);
Tensor less(Operand a, Operand b);
Tensor less_equal(Operand a, Operand b);
Tensor greater(Operand a, Operand b);
Tensor greater_equal(Operand a, Operand b);

Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isfinite(const Tensor& x);

/// Whether the sign bit is set, as it is in -0.0.
Tensor signbit(const Tensor& x);

/// In the logical ops, any value but zero counts as true.
Tensor logical_and(Operand a, Operand b);
Tensor logical_or(Operand a, Operand b);
Tensor logical_xor(Operand a, Operand b);
Tensor logical_not(Operand x);

/// Takes `a` where the bool `condition` is true, and `b` elsewhere.
///
/// As in PyTorch, a NaN or infinite derivative in the branch that is not selected still reaches the gradient. To avoid
/// that, guard the branch's input: `where(x > 0, sqrt(where(x > 0, x, 1)), 0)`.
Tensor where(const Tensor& condition, Operand a, Operand b);

inline Tensor operator==(Operand a, Operand b) { return equal(std::move(a), std::move(b)); }
inline Tensor operator!=(Operand a, Operand b) { return not_equal(std::move(a), std::move(b)); }
inline Tensor operator<(Operand a, Operand b) { return less(std::move(a), std::move(b)); }
inline Tensor operator<=(Operand a, Operand b) { return less_equal(std::move(a), std::move(b)); }
inline Tensor operator>(Operand a, Operand b) { return greater(std::move(a), std::move(b)); }
inline Tensor operator>=(Operand a, Operand b) { return greater_equal(std::move(a), std::move(b)); }

// This takes a Tensor, since an Operand parameter would be ambiguous with the conversion of a Tensor to bool.
inline Tensor operator!(const Tensor& x) { return logical_not(x); }

}  // namespace reel

#pragma GCC visibility pop
