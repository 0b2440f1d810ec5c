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

// Integers are compared by value: a number or a 0-d tensor that the other's dtype cannot hold does not wrap.
Tensor compare(const Op& op, Operand& a, Operand& b) {
  DType dtype = result_dtype(a, b);
  for (const Operand* operand : {&a, &b}) {
    if (is_integer(dtype) && !(operand->number() && operand->number()->fits(dtype))) {
      dtype = promote_types(dtype, operand->dtype());
    }
  }
  return apply(op, dtype, a, b);
}

// The NaN guard lets it pass, since it is part of a test for such values.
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
  const DType dtype = result_dtype(a, b);
  fit_integers("where", a, dtype);
  fit_integers("where", b, dtype);
  a.convert(dtype, b.number() ? condition : b.tensor());
  b.convert(dtype, a.tensor());
  return dispatch_one(prim::where, {&condition, &a.tensor(), &b.tensor()}, {}, donation(a, 1) | donation(b, 2));
}

}  // namespace reel
