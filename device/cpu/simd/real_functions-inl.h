// Real functions of f32 and f64 vectors that are right over the whole range, with infinities and NaN.
// Highway's are used where they can be made so cheaply, since they inline; the rest are SLEEF's, good to 1 ULP.

#if defined(REEL_REAL_FUNCTIONS_INL_H) == \
    defined(HWY_TARGET_TOGGLE)  // Highway includes this once for each instruction set.
#ifdef REEL_REAL_FUNCTIONS_INL_H
#undef REEL_REAL_FUNCTIONS_INL_H
#else
#define REEL_REAL_FUNCTIONS_INL_H
#endif

#include "reel/device/cpu/simd/sleef-inl.h"

#include <hwy/contrib/math/math-inl.h>

#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

REEL_SLEEF_UNARY(log, u10)
REEL_SLEEF_UNARY(log2, u10)
REEL_SLEEF_UNARY(log10, u10)
REEL_SLEEF_UNARY(log1p, u10)
REEL_SLEEF_UNARY(expm1, u10)
REEL_SLEEF_UNARY(sin, u10)
REEL_SLEEF_UNARY(cos, u10)
REEL_SLEEF_UNARY(tan, u10)
REEL_SLEEF_UNARY(erf, u10)
REEL_SLEEF_BINARY(pow, u10)

/// `values`, with the lanes of `wrong` taken from `remedy()`, which runs only if there are any.
template <class V, class F>
HWY_INLINE V patched(V values, hn::Mask<hn::DFromV<V>> wrong, F remedy) {
  return hn::AllFalse(hn::DFromV<V>(), wrong) ? values : hn::IfThenElse(wrong, remedy(), values);
}

/// For f32 from -87.3 to 88, and NaN. It is 2^n exp(r), where n is x / log(2), rounded.
template <class V>
HWY_INLINE V moderate_exp(V x) {
  const hn::DFromV<V> d;
  const V shifter = splat(x, 0x1.8p23 + 127);  // Adding it rounds, and leaves the exponent of 2^n in the lowest bits.
  const V shifted = hn::MulAdd(x, splat(x, std::numbers::log2e), shifter), n = shifted - shifter;
  constexpr double ln2_high = 0x1.62ep-1;  // Short enough for its product with n to be exact.
  const V r = hn::NegMulAdd(n, splat(x, std::numbers::ln2 - ln2_high), hn::NegMulAdd(n, splat(x, ln2_high), x));

  // The minimax polynomial, whose relative error is 3e-9.
  const V r2 = r * r;
  const V low = hn::MulAdd(r, splat(x, 0.16666520), splat(x, 0.49999994));
  const V high = hn::MulAdd(r2, splat(x, 0.0013814467), hn::MulAdd(r, splat(x, 0.008368781), splat(x, 0.041668393)));
  const V power = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<decltype(d)>(), shifted)));
  return (hn::MulAdd(r2, hn::MulAdd(r2, high, low), r) + splat(x, 1)) * power;
}

template <class V>
HWY_INLINE V exp(V x) {
  constexpr bool is_f32 = sizeof(hn::TFromV<V>) == 4;
  // The limit is just past the point of overflow, and still inside the domain of Highway's Exp.
  const auto anywhere = [&]() HWY_ATTR { return hn::Exp(hn::DFromV<V>(), hn::Min(x, splat(x, is_f32 ? 90 : 711))); };
  if constexpr (is_f32) {
    return patched(moderate_exp(x), hn::Abs(x) > splat(x, 87), anywhere);
  } else {
    return hn::IfThenElse(hn::IsNaN(x), x, anywhere());
  }
}

/// For the terms of a softmax, where `x` is at most 0 and one term is 1. In f32, those below 1e-38 become 0.
template <class V>
HWY_INLINE V exp_of_distance(V x) {
  if constexpr (sizeof(hn::TFromV<V>) == 4) {
    return hn::IfThenZeroElse(x < splat(x, -87.3), moderate_exp(x));
  } else {
    return exp(x);
  }
}

template <class V>
HWY_INLINE V tanh(V x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(hn::DFromV<V>(), x));
}

template <class V>
HWY_INLINE V sigmoid(V x) {
  const V small = exp(hn::Neg(hn::Abs(x)));  // Cannot overflow, so tiny results keep their digits.
  return hn::IfThenElse(x < splat(x, 0), small, splat(x, 1)) / (splat(x, 1) + small);
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
