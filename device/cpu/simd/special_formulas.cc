// The formulas of the ops in ops/special_functions.h.

#include <cmath>

#include "reel/ops/internal/primitives.h"

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/special_formulas.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/formula_loop-inl.h"
#include "reel/device/cpu/simd/polygamma-inl.h"
#include "reel/device/cpu/simd/real_functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

REEL_SLEEF_UNARY(erfc, u15)

namespace sleef {
REEL_SLEEF_UNARY(lgamma, u10)
}  // namespace sleef

namespace {

// Applies a function of f64 vectors.
template <class F>
HWY_INLINE F64 in_f64(F64 x, F function) {
  return function(x);
}
template <class F>
HWY_INLINE F32 in_f64(F32 x, F function) {
  const hn::DFromV<F64> wide;
  const hn::Half<hn::DFromV<F32>> half;
  return hn::Combine(hn::DFromV<F32>(), hn::DemoteTo(half, function(hn::PromoteUpperTo(wide, x))),
                     hn::DemoteTo(half, function(hn::PromoteLowerTo(wide, x))));
}

// With q = 9 - log(1 - x^2), erfinv(x) / (x sqrt(q)) is close to constant, and one polynomial in 1 / q covers it up to
// the last f64 below 1. tools/reference/erfinv_fit.py gives the coefficients, the highest first.
HWY_NOINLINE F64 erfinv(F64 x) {
  static constexpr double coefficients[] = {
      1.580900512023841e-07,   1.2564906249820373e-06, -1.323996560091045e-06, -1.3242292260448266e-05,
      4.792124835158318e-06,   6.556364695318456e-05,  -7.247786413827134e-06, -0.00020365583945960146,
      -1.6304130881738812e-05, 0.0004517784992703108,  0.0001437941788714574,  -0.0007876993181747497,
      -0.000515913657280296,   0.0011799282160237172,  0.0012541030858516124,  -0.0015873318261014802,
      -0.0023312228997214046,  0.0017617078069324674,  0.0036442998488146645,  -0.0010257825018978083,
      -0.005373988371423604,   -0.0015096378074451566, 0.008111311559395195,   0.006334042885096749,
      -0.012164923908744216,   -0.01331813602983302,   0.016331429575143806,   0.022383085708078735,
      -0.017105207229518214,   -0.03382575726057297,   0.007279326575411902,   0.04673655963249167,
      0.030594085124961597,    -0.03251830011660575,   -0.3189148183442773,    0.5903522454192827,
  };
  const F64 one = splat(x, 1);
  const F64 q = splat(x, 9) - log((one - x) * (one + x));
  const F64 t = splat(x, 22.5) / q - splat(x, 1.5);
  F64 value = splat(x, 0);
  for (const double coefficient : coefficients) value = hn::MulAdd(value, t, splat(x, coefficient));
  return x * hn::IfThenElse(hn::Abs(x) == one, splat(x, INFINITY), hn::Sqrt(q) * value);
}

// SLEEF's overflows where x log(x) does, which is a little too soon.
template <class V>
HWY_INLINE V lgamma(V x) {
  return patched(sleef::lgamma(x), x > splat(x, 0x1p100), [=]() HWY_ATTR { return x * (log(x) - splat(x, 1)); });
}

template <class V>
HWY_INLINE V logaddexp(V a, V b) {
  const V gap = hn::IfThenZeroElse(a == b, hn::Abs(a - b));  // Equal infinities have no difference.
  return larger(a, b) + log1p(exp(hn::Neg(gap)));
}

template <class V>
HWY_INLINE V xlogy(V x, V y) {
  return hn::IfThenZeroElse(hn::AndNot(hn::IsNaN(y), x == splat(x, 0)), x * log(y));
}

}  // namespace

Formula find_special_formula(const Op& wanted, DType dtype) {
  const Op* op = &wanted;
  const auto costly = [&](auto formula) { return on_floats(dtype, formula, true); };

  if (op == &prim::erfc) return costly([](auto x) HWY_ATTR { return erfc(x); });
  if (op == &prim::erfinv) return costly([](auto x) HWY_ATTR { return in_f64(x, erfinv); });
  if (op == &prim::lgamma) return costly([](auto x) HWY_ATTR { return lgamma(x); });
  if (op == &prim::digamma) return costly([](auto x) HWY_ATTR { return in_f64(x, digamma); });
  if (op == &prim::logaddexp) return costly([](auto a, auto b) HWY_ATTR { return logaddexp(a, b); });
  if (op == &prim::xlogy) return costly([](auto x, auto y) HWY_ATTR { return xlogy(x, y); });
  if (op == &prim::polygamma) {
    // The shape rule allows only one order.
    return costly([](auto order, auto x) HWY_ATTR {
      return in_f64(x, [=](F64 wide) HWY_ATTR { return polygamma(hn::GetLane(order), wide); });
    });
  }
  return {};
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_special_formula);
Formula special_formula(const Op& op, DType dtype) { return HWY_DYNAMIC_DISPATCH(find_special_formula)(op, dtype); }

}  // namespace reel::cpu
#endif
