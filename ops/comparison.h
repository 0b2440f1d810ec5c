// Elementwise comparisons and logic, which give bool tensors, and selection by them.
#pragma once

#include "reel/ops/operand.h"

#pragma GCC visibility push(default)

namespace reel {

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

/// Any value but zero counts as true.
Tensor logical_and(Operand a, Operand b);
Tensor logical_or(Operand a, Operand b);
Tensor logical_xor(Operand a, Operand b);
Tensor logical_not(Operand x);

/// `a` where the bool `condition` holds, and `b` elsewhere. A NaN or infinite derivative in the branch that is not
/// selected still reaches the gradient: guard that branch's input, as in `where(x > 0, sqrt(where(x > 0, x, 1)), 0)`.
Tensor where(const Tensor& condition, Operand a, Operand b);

inline Tensor operator==(Operand a, Operand b) { return equal(std::move(a), std::move(b)); }
inline Tensor operator!=(Operand a, Operand b) { return not_equal(std::move(a), std::move(b)); }
inline Tensor operator<(Operand a, Operand b) { return less(std::move(a), std::move(b)); }
inline Tensor operator<=(Operand a, Operand b) { return less_equal(std::move(a), std::move(b)); }
inline Tensor operator>(Operand a, Operand b) { return greater(std::move(a), std::move(b)); }
inline Tensor operator>=(Operand a, Operand b) { return greater_equal(std::move(a), std::move(b)); }

// With an Operand, this would be no better a match than the conversion of a Tensor to bool.
inline Tensor operator!(const Tensor& x) { return logical_not(x); }

}  // namespace reel

#pragma GCC visibility pop
