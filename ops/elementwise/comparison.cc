#include "reel/ops/comparison.h"

#include <limits>

#include "reel/core/fail.h"
#include "reel/core/inspection.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/elementwise.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/rounding.h"

namespace reel {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Specs infer_where(const Call& call) {
  if (call[0].dtype() != DType::boolean) {
    fail("where: the condition is {}, not bool; compare it, as in `condition != 0`", call[0].spec());
  }
  require_same_dtype("where", call[1].spec(), call[2].spec());
  return {call.result(broadcast_inputs(call), call[1].dtype())};
}

// Compares u64 with a signed dtype. A negative value is below every u64, and any other value converts to u64 exactly.
Tensor compare_across_signs(const Op& op, Operand& a, Operand& b) {
  const bool left_is_signed = !is_unsigned_integer(a.dtype());
  Operand& with_sign = left_is_signed ? a : b;
  with_sign.convert(with_sign.dtype(), (left_is_signed ? b : a).tensor());
  const Tensor is_negative = with_sign.tensor() < 0;
  const bool if_negative = &op == &prim::not_equal || (&op != &prim::equal && left_is_signed);
  return where(is_negative, if_negative, apply(op, DType::u64, a, b));
}

bool is_number_that_fits(const Operand& x, DType dtype) { return x.number() && x.number()->fits(dtype); }
bool has_axes(const Operand& x) { return !x.number() && x.tensor().ndim() > 0; }

// Integers are compared by value: a number or a 0-d tensor does not wrap around to fit the other operand's dtype.
Tensor compare(const Op& op, Operand& a, Operand& b) {
  if (a.kind() != DTypeKind::integer || b.kind() != DTypeKind::integer) {
    return apply(op, result_dtype(op.name, a, b), a, b);
  }
  const DType left = a.dtype(), right = b.dtype();
  if (left == right || is_number_that_fits(b, left)) return apply(op, left, a, b);
  if (is_number_that_fits(a, right)) return apply(op, right, a, b);
  if (!can_promote(left, right) && !(has_axes(a) && has_axes(b))) return compare_across_signs(op, a, b);
  return apply(op, promoted(op.name, left, right), a, b);
}

// abs(x), hidden from the NaN guard, since it is only a step in a test for NaN and infinities.
Tensor magnitude_of_any(const Tensor& x) {
  const inspection::Unchecked unchecked;
  return abs(x);
}

}  // namespace

constinit const Op prim::equal = with_rule(infer_bool, binary_op("equal"));
constinit const Op prim::not_equal = with_rule(infer_bool, binary_op("not_equal"));
constinit const Op prim::less = with_rule(infer_bool, binary_op("less"));
constinit const Op prim::less_equal = with_rule(infer_bool, binary_op("less_equal"));

constinit const Op prim::where{
    .name = "where",
    .arity = 3,
    .infer = infer_where,
    .elementwise = true,
    .keep = keep::input(0),
    .vjp = {nullptr, [](Vjp& v) { return reel::where(v.input(0), v.take_grad(), 0); },
            [](Vjp& v) { return reel::where(v.input(0), 0, v.take_grad()); }},
};

Tensor equal(Operand a, Operand b) { return compare(prim::equal, a, b); }
Tensor not_equal(Operand a, Operand b) { return compare(prim::not_equal, a, b); }
Tensor less(Operand a, Operand b) { return compare(prim::less, a, b); }
Tensor less_equal(Operand a, Operand b) { return compare(prim::less_equal, a, b); }
Tensor greater(Operand a, Operand b) { return compare(prim::less, b, a); }
Tensor greater_equal(Operand a, Operand b) { return compare(prim::less_equal, b, a); }

Tensor isnan(const Tensor& x) { return not_equal(x, x); }
Tensor isinf(const Tensor& x) {
  return is_floating(x.dtype()) ? magnitude_of_any(x) == infinity : zeros_like(x, DType::boolean);
}
Tensor isfinite(const Tensor& x) {
  return is_floating(x.dtype()) ? magnitude_of_any(x) < infinity : ones_like(x, DType::boolean);
}
Tensor signbit(const Tensor& x) { return (is_floating(x.dtype()) ? copysign(1, x) : x) < 0; }

Tensor logical_and(Operand a, Operand b) { return apply(prim::minimum, DType::boolean, a, b); }
Tensor logical_or(Operand a, Operand b) { return apply(prim::maximum, DType::boolean, a, b); }
Tensor logical_xor(Operand a, Operand b) { return apply(prim::not_equal, DType::boolean, a, b); }
Tensor logical_not(Operand x) { return equal(std::move(x), false); }

Tensor where(const Tensor& condition, Operand a, Operand b) {
  const DType dtype = result_dtype("where", a, b);
  fit_integers("where", a, dtype);
  fit_integers("where", b, dtype);
  a.convert(dtype, b.number() ? condition : b.tensor());
  b.convert(dtype, a.tensor());
  return dispatch_one(prim::where, {&condition, &a.tensor(), &b.tensor()}, {}, donation(a, 1) | donation(b, 2));
}

}  // namespace reel
