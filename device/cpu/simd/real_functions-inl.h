// The elementary functions of f32 and f64 vectors. With special_functions-inl.h, they are the CPU's vocabulary for the
// formulas in ops/internal/primitives.h. Each is right over its whole range, with infinities and NaN.
//
// Highway's functions inline, so they are used wherever a cheap fix makes them right. The rest come from SLEEF.

// Highway includes this file once for each instruction set.
#if defined(REEL_REAL_FUNCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_REAL_FUNCTIONS_INL_H
#undef REEL_REAL_FUNCTIONS_INL_H
#else
#define REEL_REAL_FUNCTIONS_INL_H
#endif

#include "reel/device/cpu/simd/lanes-inl.h"

#include <hwy/contrib/math/math-inl.h>

#include <numbers>

// These macros declare SLEEF's functions as overloads on Highway's vectors. sleef.h cannot be used, since it declares
// only the instruction sets that the whole file is compiled for.
#undef REEL_SLEEF_F32
#undef REEL_SLEEF_F64
#if HWY_TARGET == HWY_AVX3
#define REEL_SLEEF_F32(name, error) Sleef_##name##f16_##error##avx512f
#define REEL_SLEEF_F64(name, error) Sleef_##name##d8_##error##avx512f
#elif HWY_TARGET == HWY_AVX2
#define REEL_SLEEF_F32(name, error) Sleef_##name##f8_##error##avx2
#define REEL_SLEEF_F64(name, error) Sleef_##name##d4_##error##avx2
#else
#define REEL_SLEEF_F32(name, error) Sleef_##name##f4_##error##sse2
#define REEL_SLEEF_F64(name, error) Sleef_##name##d2_##error##sse2
#endif

// `error` picks a variant, such as u10, which is accurate to 1.0 ULP. It is empty for a function that is exact.
#define REEL_SLEEF_UNARY(name, error)                                            \
  extern "C" decltype(F32::raw) REEL_SLEEF_F32(name, error)(decltype(F32::raw)); \
  extern "C" decltype(F64::raw) REEL_SLEEF_F64(name, error)(decltype(F64::raw)); \
  HWY_INLINE F32 name(F32 x) { return F32{REEL_SLEEF_F32(name, error)(x.raw)}; } \
  HWY_INLINE F64 name(F64 x) { return F64{REEL_SLEEF_F64(name, error)(x.raw)}; }
#define REEL_SLEEF_BINARY(name, error)                                                               \
  extern "C" decltype(F32::raw) REEL_SLEEF_F32(name, error)(decltype(F32::raw), decltype(F32::raw)); \
  extern "C" decltype(F64::raw) REEL_SLEEF_F64(name, error)(decltype(F64::raw), decltype(F64::raw)); \
  HWY_INLINE F32 name(F32 a, F32 b) { return F32{REEL_SLEEF_F32(name, error)(a.raw, b.raw)}; }       \
  HWY_INLINE F64 name(F64 a, F64 b) { return F64{REEL_SLEEF_F64(name, error)(a.raw, b.raw)}; }

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

using F32 = hn::Vec<hn::ScalableTag<float>>;
using F64 = hn::Vec<hn::ScalableTag<double>>;

REEL_SLEEF_UNARY(log, u10)
REEL_SLEEF_UNARY(log2, u10)
REEL_SLEEF_UNARY(log10, u10)
REEL_SLEEF_UNARY(log1p, u10)
REEL_SLEEF_UNARY(expm1, u10)
REEL_SLEEF_UNARY(sin, u10)
REEL_SLEEF_UNARY(cos, u10)
REEL_SLEEF_UNARY(tan, u10)
REEL_SLEEF_UNARY(asin, u10)
REEL_SLEEF_UNARY(acos, u10)
REEL_SLEEF_UNARY(atan, u10)
REEL_SLEEF_UNARY(atanh, u10)
REEL_SLEEF_BINARY(atan2, u10)
REEL_SLEEF_BINARY(hypot, u05)
REEL_SLEEF_BINARY(pow, u10)
REEL_SLEEF_BINARY(nextafter, )

// These overflow too soon: where exp(x) does, or where the square of x does. They are fixed below.
namespace sleef {
REEL_SLEEF_UNARY(sinh, u10)
REEL_SLEEF_UNARY(cosh, u10)
REEL_SLEEF_UNARY(asinh, u10)
REEL_SLEEF_UNARY(acosh, u10)
}  // namespace sleef

// clang-format off
HWY_INLINE F32 operator-(F32 x) { return hn::Neg(x); }
HWY_INLINE F64 operator-(F64 x) { return hn::Neg(x); }
HWY_INLINE auto operator&&(hn::Mask<hn::DFromV<F32>> a, hn::Mask<hn::DFromV<F32>> b) { return hn::And(a, b); }
HWY_INLINE auto operator&&(hn::Mask<hn::DFromV<F64>> a, hn::Mask<hn::DFromV<F64>> b) { return hn::And(a, b); }

template <class V> HWY_INLINE V where(hn::Mask<hn::DFromV<V>> mask, V a, V b) { return hn::IfThenElse(mask, a, b); }
template <class V> HWY_INLINE V zero_where(hn::Mask<hn::DFromV<V>> mask, V x) { return hn::IfThenZeroElse(mask, x); }
template <class V> HWY_INLINE V mul_add(V a, V b, V c) { return hn::MulAdd(a, b, c); }
template <class V> HWY_INLINE V neg_mul_add(V a, V b, V c) { return hn::NegMulAdd(a, b, c); }
template <class V> HWY_INLINE V abs(V x) { return hn::Abs(x); }
template <class V> HWY_INLINE V sqrt(V x) { return hn::Sqrt(x); }
template <class V> HWY_INLINE V copysign(V x, V sign) { return hn::CopySign(x, sign); }
template <class V> HWY_INLINE V trunc(V x) { return hn::Trunc(x); }

// With SSE2, these three of Highway's roundings lose the sign of a zero.
template <class V> HWY_INLINE V floor(V x) { return hn::CopySign(hn::Floor(x), x); }
template <class V> HWY_INLINE V ceil(V x) { return hn::CopySign(hn::Ceil(x), x); }
template <class V> HWY_INLINE V round(V x) { return hn::CopySign(hn::Round(x), x); }
// clang-format on

/// Returns `values`, with the lanes in `wrong` replaced from `remedy()`. The remedy runs only if some lane is wrong.
template <class V, class F>
HWY_INLINE V patched(V values, hn::Mask<hn::DFromV<V>> wrong, F remedy) {
  return hn::AllFalse(hn::DFromV<V>(), wrong) ? values : hn::IfThenElse(wrong, remedy(), values);
}

/// exp for f32 from -87.3 to 88, and for NaN. It computes 2^n exp(r), where n is x / log(2) rounded to an integer.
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

/// exp for the terms of a softmax, where `x` is at most 0 and one term is 1. In f32, results below 1e-38 become 0.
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

/// Fixes the `values` of sinh or cosh far from 0, where their magnitude is exp(|x|) / 2.
template <class V>
HWY_INLINE V with_exponential_tails(V values, V x) {
  return patched(values, hn::Abs(x) > splat(x, sizeof(hn::TFromV<V>) == 4 ? 88 : 709), [=]() HWY_ATTR {
    const V root = expm1(hn::Abs(x) * splat(x, 0.5));  // Equal to exp here, and more accurate than Highway's.
    return hn::CopySign(root * splat(x, 0.5) * root, values);
  });
}

/// Fixes the `values` of asinh or acosh far from 0, where their magnitude is log(2 |x|).
template <class V>
HWY_INLINE V with_logarithmic_tails(V values, V x, V magnitude) {
  return patched(values, magnitude > splat(x, 0x1p60),
                 [=]() HWY_ATTR { return hn::CopySign(log(magnitude) + splat(x, std::numbers::ln2), x); });
}

template <class V>
HWY_INLINE V sinh(V x) {
  return with_exponential_tails(sleef::sinh(x), x);
}

template <class V>
HWY_INLINE V cosh(V x) {
  return with_exponential_tails(sleef::cosh(x), x);
}

template <class V>
HWY_INLINE V asinh(V x) {
  return with_logarithmic_tails(sleef::asinh(x), x, hn::Abs(x));
}

template <class V>
HWY_INLINE V acosh(V x) {
  return with_logarithmic_tails(sleef::acosh(x), x, x);
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
