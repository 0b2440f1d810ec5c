#include "reel/ops/real_functions.h"

#include <numbers>

#include "reel/ops/arithmetic.h"
#include "reel/ops/internal/elementwise.h"
#include "reel/ops/internal/primitives.h"

namespace reel {

constinit const Op prim::exp = unary_real_op("exp", keep::outputs, [](Vjp& v) { return v.take_grad() * v.output(); });
Tensor exp(Operand x) { return apply(prim::exp, floating(x.dtype()), x); }

constinit const Op prim::log = unary_real_op("log", keep::inputs, [](Vjp& v) { return v.take_grad() / v.input(0); });
Tensor log(Operand x) { return apply(prim::log, floating(x.dtype()), x); }

constinit const Op prim::log2 =
    unary_real_op("log2", keep::inputs, wide([](Vjp& v) { return v.take_grad() / v.input(0) * std::numbers::log2e; }));
Tensor log2(Operand x) { return apply(prim::log2, floating(x.dtype()), x); }

constinit const Op prim::log10 = unary_real_op(
    "log10", keep::inputs, wide([](Vjp& v) { return v.take_grad() * std::numbers::log10e / v.input(0); }));
Tensor log10(Operand x) { return apply(prim::log10, floating(x.dtype()), x); }

constinit const Op prim::expm1 =
    unary_real_op("expm1", keep::inputs, wide([](Vjp& v) { return v.take_grad() * reel::exp(v.input(0)); }));
Tensor expm1(Operand x) { return apply(prim::expm1, floating(x.dtype()), x); }

constinit const Op prim::log1p =
    unary_real_op("log1p", keep::inputs, wide([](Vjp& v) { return v.take_grad() / (1 + v.input(0)); }));
Tensor log1p(Operand x) { return apply(prim::log1p, floating(x.dtype()), x); }

constinit const Op prim::sqrt =
    unary_real_op("sqrt", keep::outputs, [](Vjp& v) { return v.take_grad() / (2 * v.output()); });
Tensor sqrt(Operand x) { return apply(prim::sqrt, floating(x.dtype()), x); }

// The rule multiplies by one factor at a time, since the output's cube can overflow where the final product does not.
constinit const Op prim::rsqrt = unary_real_op(
    "rsqrt", keep::outputs, wide([](Vjp& v) { return v.take_grad() * -0.5 * v.output() * v.output() * v.output(); }));
Tensor rsqrt(Operand x) { return apply(prim::rsqrt, floating(x.dtype()), x); }

Tensor reciprocal(Operand x) { return 1 / std::move(x); }

Tensor positive(Operand x) {
  x.convert(x.dtype());
  return x.tensor();
}

constinit const Op prim::sin =
    unary_real_op("sin", keep::inputs, [](Vjp& v) { return v.take_grad() * reel::cos(v.input(0)); });
Tensor sin(Operand x) { return apply(prim::sin, floating(x.dtype()), x); }

constinit const Op prim::cos =
    unary_real_op("cos", keep::inputs, [](Vjp& v) { return v.take_grad() * -reel::sin(v.input(0)); });
Tensor cos(Operand x) { return apply(prim::cos, floating(x.dtype()), x); }

constinit const Op prim::erf = unary_real_op(
    "erf", keep::inputs,
    wide([](Vjp& v) { return v.take_grad() * (2 * std::numbers::inv_sqrtpi * reel::exp(-square(v.input(0)))); }));
Tensor erf(Operand x) { return apply(prim::erf, floating(x.dtype()), x); }

}  // namespace reel
