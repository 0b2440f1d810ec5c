#include "reel/ops/arithmetic.h"

#include <cmath>

#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/elementwise.h"
#include "reel/ops/internal/numbers.h"
#include "reel/ops/internal/one_pass.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/real_functions.h"

namespace reel {
namespace {

Tensor pass_on(Vjp& v) { return v.take_grad(); }

// The gradient for one operand of maximum or minimum: none where it lost, and half in a tie.
Tensor share_of_gradient(Vjp& v, const Tensor& lost) {
  return where(lost, 0, where(v.input(0) == v.input(1), v.grad() * 0.5, v.grad()));
}

// At a base of 0, the textbook formulas give 0 * inf where the true derivative is 0. These two rules replace the
// argument of the infinite factor. Unlike replacing the product, that keeps the higher derivatives finite too.
constexpr Rule pow_base_rule = wide([](Vjp& v) {
  const Tensor &x = v.input(0), &y = v.input(1);
  const Tensor has_no_reciprocal = abs(x) <= 1 / finfo(x.dtype()).max;
  return v.grad() * (y * pow(where(logical_and(has_no_reciprocal, y == 0), 1, x), y - 1));
});

constexpr Rule pow_exponent_rule = wide([](Vjp& v) {
  const Tensor &x = v.input(0), &y = v.input(1);
  return v.grad() * (v.output() * log(where(logical_and(x == 0, y >= 0), 1, x)));
});

// It has the values of `clip`, but not its derivatives at the bounds.
constexpr Op clip_values = one_pass_op(
    {.name = "clip"}, [](const Call& call) -> Tensors { return {minimum(call[2], maximum(call[1], call[0]))}; });

void update(std::string_view caller, const Op& op, const Variable& variable, Operand& change) {
  if (change.kind() > kind_of(variable.dtype())) {
    fail("{}: a Variable of {} cannot hold a change of dtype {}", caller, variable.spec(), change.dtype());
  }
  require_u64_if_huge(caller, change, variable.dtype());
  if (change.number()) change = scalar_tensor(*change.number(), variable.dtype(), variable.device());
  change.convert(variable.dtype());
  if (!broadcasts_to(change.tensor().shape(), variable.shape())) {
    fail("{}: cannot broadcast {} to a Variable of {}", caller, change.tensor().spec(), variable.spec());
  }
  update_variables(op, {variable}, {&change.tensor()}, {});
}

// A C++ parameter lives until the end of the caller's whole expression. Releasing the temporary operands early lets the
// next op of that expression reuse their buffers.
Tensor compute_and_release(const Op& op, DType dtype, Operand& a, Operand& b) {
  Tensor result = compute(op, dtype, a, b);
  if (a.is_temporary()) a = 0;
  if (b.is_temporary()) b = 0;
  return result;
}

}  // namespace

constinit const Op prim::add = with_rule(infer_same_dtype, binary_op("add", {}, pass_on, pass_on));

constinit const Op prim::subtract = binary_op("subtract", {}, pass_on, [](Vjp& v) { return -v.take_grad(); });

constinit const Op prim::multiply =
    with_rule(infer_same_dtype, binary_op(
                                    "multiply", keep::other_inputs, [](Vjp& v) { return v.take_grad() * v.input(1); },
                                    [](Vjp& v) { return v.take_grad() * v.input(0); }));

// The divisor's rule multiplies first. The gradient times the output is about as large as the loss, but the output
// over the divisor can overflow.
constinit const Op prim::divide = binary_real_op(
    "divide", {.inputs = Positions::only(1), .outputs = true}, [](Vjp& v) { return v.take_grad() / v.input(1); },
    wide([](Vjp& v) { return v.take_grad() * v.output() / -v.input(1); }));

constinit const Op prim::floor_divide = partial_on_integers(binary_op("floor_divide"));

constinit const Op prim::remainder = partial_on_integers(
    binary_op("remainder", keep::inputs, pass_on,
              wide([](Vjp& v) { return -v.take_grad() * reel::floor_divide(v.input(0), v.input(1)); })));

constinit const Op prim::pow =
    partial_on_integers(binary_op("pow", keep::everything, pow_base_rule, pow_exponent_rule));

constinit const Op prim::maximum = with_rule(
    infer_same_dtype, binary_op(
                          "maximum", keep::inputs, [](Vjp& v) { return share_of_gradient(v, v.input(0) < v.input(1)); },
                          [](Vjp& v) { return share_of_gradient(v, v.input(1) < v.input(0)); }));

constinit const Op prim::minimum = with_rule(
    infer_same_dtype, binary_op(
                          "minimum", keep::inputs, [](Vjp& v) { return share_of_gradient(v, v.input(0) > v.input(1)); },
                          [](Vjp& v) { return share_of_gradient(v, v.input(1) > v.input(0)); }));

constinit const Op prim::negative = unary_op("negative", {}, [](Vjp& v) { return -v.take_grad(); });

constinit const Op prim::abs =
    unary_op("abs", keep::inputs, [](Vjp& v) { return v.take_grad() * reel::sign(v.input(0)); });

constinit const Op prim::sign = unary_op("sign");

Tensor add(Operand a, Operand b) { return compute(prim::add, a, b); }

Tensor subtract(Operand a, Operand b) { return compute(prim::subtract, a, b); }

Tensor multiply(Operand a, Operand b) { return compute(prim::multiply, a, b); }

Tensor divide(Operand a, Operand b) { return compute_real(prim::divide, a, b); }

// The operators do not call the functions above, since moving the operands would cost a small op a tenth of its time.
Tensor operator+(Operand a, Operand b) { return compute_and_release(prim::add, result_dtype("add", a, b), a, b); }
Tensor operator-(Operand a, Operand b) {
  return compute_and_release(prim::subtract, result_dtype("subtract", a, b), a, b);
}
Tensor operator*(Operand a, Operand b) {
  return compute_and_release(prim::multiply, result_dtype("multiply", a, b), a, b);
}
Tensor operator/(Operand a, Operand b) {
  return compute_and_release(prim::divide, real_result_dtype("divide", a, b), a, b);
}

Tensor floor_divide(Operand a, Operand b) { return compute_unwrapped(prim::floor_divide, a, b); }

Tensor remainder(Operand a, Operand b) { return compute_unwrapped(prim::remainder, a, b); }

Tensor pow(Operand base, Operand exponent) {
  if (const std::optional<Scalar>& power = exponent.number(); power && power->real() == 2) {
    base.convert(result_dtype("pow", base, exponent));
    return square(std::move(base));
  }
  return compute_unwrapped(prim::pow, base, exponent);
}

Tensor maximum(Operand a, Operand b) { return compute_unwrapped(prim::maximum, a, b); }

Tensor minimum(Operand a, Operand b) { return compute_unwrapped(prim::minimum, a, b); }

Tensor clip(Operand x, Operand low, Operand high) {
  // Every comparison with a NaN bound is false, so such a bound must be selected explicitly.
  const auto select_bound = [](const Tensor& beyond, const Operand& bound, const Tensor& otherwise) {
    if (bound.number() && !std::isnan(bound.number()->real())) return where(beyond, bound, otherwise);
    if (bound.number()) return where(ones_like(beyond), bound, otherwise);
    return where(logical_or(beyond, bound != bound), bound, otherwise);
  };
  x.convert(x.dtype(), (low.number() ? high : low).tensor());
  const auto fits = [&](const Operand& bound) {
    return bound.number() || (bound.dtype() == x.dtype() && broadcasts_to(bound.tensor().shape(), x.tensor().shape()));
  };
  if (suits_one_pass(x.tensor()) && is_floating(x.dtype()) && fits(low) && fits(high) && !Interceptor::any_active()) {
    for (Operand* bound : {&low, &high}) bound->convert(x.dtype(), x.tensor());
    return in_one_pass(clip_values, {&x.tensor(), &low.tensor(), &high.tensor()}, donation(x, 0));
  }
  const Tensor raised = select_bound(x.tensor() < low, low, x.tensor());
  return select_bound(raised > high, high, raised);
}

Tensor negative(Operand x) { return apply(prim::negative, x.dtype(), x); }

Tensor square(Operand x) {
  x.convert(x.dtype());
  return x.tensor() * x.tensor();
}

Tensor abs(Operand x) { return apply(prim::abs, x.dtype(), x); }

Tensor sign(Operand x) { return apply(prim::sign, x.dtype(), x); }

void Variable::assign_add(Operand change) const { update("assign_add", prim::add, *this, change); }

void Variable::assign_subtract(Operand change) const { update("assign_subtract", prim::subtract, *this, change); }

}  // namespace reel
