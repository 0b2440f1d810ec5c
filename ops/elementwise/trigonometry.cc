#include "reel/ops/trigonometry.h"

#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/internal/elementwise.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/real_functions.h"

namespace reel {
namespace {

// The factored form loses no digits near 1.
Tensor one_minus_square(const Tensor& x) { return (1 - x) * (1 + x); }

// Replaces a distance of 0 with 1, so that a coordinate divided by it is 0 at the origin.
Tensor as_divisor(const Tensor& distance) { return where(distance == 0, 1, distance); }

// One input of atan2, divided by x^2 + y^2. It divides twice by the distance, since the sum of squares could overflow.
Tensor over_squared_distance(const Vjp& v, size_t input) {
  const Tensor distance = as_divisor(hypot(v.input(0), v.input(1)));
  return v.input(input) / distance / distance;
}

constexpr Rule atan_rule = wide([](Vjp& v) {
  const Tensor root = hypot(v.input(0), 1);  // 1 + x^2 itself could overflow.
  return v.take_grad() / root / root;
});

}  // namespace

constinit const Op prim::tan =
    unary_real_op("tan", keep::outputs, wide([](Vjp& v) { return v.take_grad() * (1 + square(v.output())); }));
Tensor tan(Operand x) { return apply(prim::tan, floating(x.dtype()), x); }

constinit const Op prim::asin = unary_real_op(
    "asin", keep::inputs, wide([](Vjp& v) { return v.take_grad() / reel::sqrt(one_minus_square(v.input(0))); }));
Tensor asin(Operand x) { return apply(prim::asin, floating(x.dtype()), x); }

constinit const Op prim::acos = unary_real_op(
    "acos", keep::inputs, wide([](Vjp& v) { return -v.take_grad() / reel::sqrt(one_minus_square(v.input(0))); }));
Tensor acos(Operand x) { return apply(prim::acos, floating(x.dtype()), x); }

constinit const Op prim::atan = unary_real_op("atan", keep::inputs, atan_rule);
Tensor atan(Operand x) { return apply(prim::atan, floating(x.dtype()), x); }

constinit const Op prim::sinh =
    unary_real_op("sinh", keep::inputs, wide([](Vjp& v) { return v.take_grad() * reel::cosh(v.input(0)); }));
Tensor sinh(Operand x) { return apply(prim::sinh, floating(x.dtype()), x); }

constinit const Op prim::cosh =
    unary_real_op("cosh", keep::inputs, wide([](Vjp& v) { return v.take_grad() * reel::sinh(v.input(0)); }));
Tensor cosh(Operand x) { return apply(prim::cosh, floating(x.dtype()), x); }

constinit const Op prim::asinh =
    unary_real_op("asinh", keep::inputs, wide([](Vjp& v) { return v.take_grad() / reel::hypot(v.input(0), 1); }));
Tensor asinh(Operand x) { return apply(prim::asinh, floating(x.dtype()), x); }

constinit const Op prim::acosh = unary_real_op(
    "acosh", keep::inputs,
    wide([](Vjp& v) { return v.take_grad() / (reel::sqrt(v.input(0) - 1) * reel::sqrt(v.input(0) + 1)); }));
Tensor acosh(Operand x) { return apply(prim::acosh, floating(x.dtype()), x); }

constinit const Op prim::atanh =
    unary_real_op("atanh", keep::inputs, wide([](Vjp& v) { return v.take_grad() / one_minus_square(v.input(0)); }));
Tensor atanh(Operand x) { return apply(prim::atanh, floating(x.dtype()), x); }

constinit const Op prim::atan2 =
    binary_real_op("atan2", keep::inputs, wide([](Vjp& v) { return v.take_grad() * over_squared_distance(v, 1); }),
                   wide([](Vjp& v) { return v.take_grad() * -over_squared_distance(v, 0); }));
Tensor atan2(Operand y, Operand x) { return compute_real(prim::atan2, y, x); }

constinit const Op prim::hypot = binary_real_op(
    "hypot", keep::everything, wide([](Vjp& v) { return v.take_grad() * (v.input(0) / as_divisor(v.output())); }),
    wide([](Vjp& v) { return v.take_grad() * (v.input(1) / as_divisor(v.output())); }));
Tensor hypot(Operand x, Operand y) { return compute_real(prim::hypot, x, y); }

}  // namespace reel
