// The formulas of the ops in ops/trigonometry.h.

#include <numbers>

#include "reel/ops/internal/primitives.h"

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/trigonometric_formulas.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/formula_loop-inl.h"
#include "reel/device/cpu/simd/real_functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

REEL_SLEEF_UNARY(asin, u10)
REEL_SLEEF_UNARY(acos, u10)
REEL_SLEEF_UNARY(atan, u10)
REEL_SLEEF_UNARY(atanh, u10)
REEL_SLEEF_BINARY(atan2, u10)
REEL_SLEEF_BINARY(hypot, u05)

// These overflow too soon: where exp(x) does, or the square of x.
namespace sleef {
REEL_SLEEF_UNARY(sinh, u10)
REEL_SLEEF_UNARY(cosh, u10)
REEL_SLEEF_UNARY(asinh, u10)
REEL_SLEEF_UNARY(acosh, u10)
}  // namespace sleef

namespace {

// sinh or cosh, whose magnitude far from 0 is exp(|x|) / 2.
template <class V>
HWY_INLINE V with_exponential_tails(V values, V x) {
  return patched(values, hn::Abs(x) > splat(x, sizeof(hn::TFromV<V>) == 4 ? 88 : 709), [=]() HWY_ATTR {
    const V root = expm1(hn::Abs(x) * splat(x, 0.5));  // Here the same as exp, but closer than Highway's.
    return hn::CopySign(root * splat(x, 0.5) * root, values);
  });
}

// asinh or acosh, whose magnitude far from 0 is log(2 |x|).
template <class V>
HWY_INLINE V with_logarithmic_tails(V values, V x, V magnitude) {
  return patched(values, magnitude > splat(x, 0x1p60),
                 [=]() HWY_ATTR { return hn::CopySign(log(magnitude) + splat(x, std::numbers::ln2), x); });
}

}  // namespace

Formula find_trigonometric_formula(const Op& wanted, DType dtype) {
  const Op* op = &wanted;
  const auto costly = [&](auto formula) { return on_floats(dtype, formula, true); };

  if (op == &prim::tan) return costly([](auto x) HWY_ATTR { return tan(x); });
  if (op == &prim::asin) return costly([](auto x) HWY_ATTR { return asin(x); });
  if (op == &prim::acos) return costly([](auto x) HWY_ATTR { return acos(x); });
  if (op == &prim::atan) return costly([](auto x) HWY_ATTR { return atan(x); });
  if (op == &prim::sinh) return costly([](auto x) HWY_ATTR { return with_exponential_tails(sleef::sinh(x), x); });
  if (op == &prim::cosh) return costly([](auto x) HWY_ATTR { return with_exponential_tails(sleef::cosh(x), x); });
  if (op == &prim::asinh) {
    return costly([](auto x) HWY_ATTR { return with_logarithmic_tails(sleef::asinh(x), x, hn::Abs(x)); });
  }
  if (op == &prim::acosh) return costly([](auto x) HWY_ATTR { return with_logarithmic_tails(sleef::acosh(x), x, x); });
  if (op == &prim::atanh) return costly([](auto x) HWY_ATTR { return atanh(x); });
  if (op == &prim::atan2) return costly([](auto y, auto x) HWY_ATTR { return atan2(y, x); });
  if (op == &prim::hypot) return costly([](auto x, auto y) HWY_ATTR { return hypot(x, y); });
  return {};
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_trigonometric_formula);
Formula trigonometric_formula(const Op& op, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_trigonometric_formula)(op, dtype);
}

}  // namespace reel::cpu
#endif
