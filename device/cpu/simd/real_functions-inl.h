// The elementary functions of f32 and f64 vectors. With special_functions-inl.h, they are the CPU's vocabulary for the
// formulas in ops/internal/primitives.h. Each is right over its whole range, with infinities and NaN.
//
// The commonest are polynomials that inline, whose coefficients come from tools/reference/polynomial_fits.py. The rest,
// and rare arguments, go to SLEEF or Highway.

// Highway includes this file once for each instruction set.
#if defined(REEL_REAL_FUNCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_REAL_FUNCTIONS_INL_H
#undef REEL_REAL_FUNCTIONS_INL_H
#else
#define REEL_REAL_FUNCTIONS_INL_H
#endif

#include "reel/device/cpu/simd/lanes-inl.h"

#include <hwy/contrib/math/math-inl.h>

#include <limits>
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

namespace sleef {
REEL_SLEEF_UNARY(log, u10)

// These overflow too soon: where exp(x) does, or where the square of x does. They are fixed below.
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

template <class V>
constexpr bool is_f32 = sizeof(hn::TFromV<V>) == 4;
template <class V>
constexpr int fraction_bits = is_f32<V> ? 23 : 52;

/// log(2) in two parts. The first is short enough for its product with an exponent to be exact.
template <class V>
constexpr double ln2_high = is_f32<V> ? 0x1.62ep-1 : 0x1.62e42feep-1;
template <class V>
constexpr double ln2_low = is_f32<V> ? std::numbers::ln2 - ln2_high<V> : 0x1.a39ef35793c76p-33;

/// The coefficients start with the highest. The odd and the even powers are summed apart, which halves the delay.
template <class V, size_t N>
HWY_INLINE V polynomial(V x, const double (&coefficients)[N]) {
  const V square = x * x;
  V chains[] = {splat(x, coefficients[0]), splat(x, coefficients[1])};
  HWY_UNROLL(40)
  for (size_t i = 2; i < N - 1; ++i) chains[i % 2] = hn::MulAdd(chains[i % 2], square, splat(x, coefficients[i]));
  return hn::MulAdd(hn::MulAdd(chains[1 - N % 2], x, chains[N % 2]), x, splat(x, coefficients[N - 1]));
}

/// exp(x), or exp(x + correction) for a tiny correction, as `power * (1 + rest)`, where the power is one of 2. `x` is
/// NaN, or from -87.3 to 88 in f32 and from -708 to 709 in f64.
template <class V>
struct Exponential {
  HWY_INLINE explicit Exponential(V x, auto... correction) {
    // Adding it rounds, and leaves the power's exponent in the lowest bits.
    const V shifter = splat(x, is_f32<V> ? 0x1.8p23 + 127 : 0x1.8p52 + 1023);
    const V shifted = hn::MulAdd(x, splat(x, std::numbers::log2e), shifter), n = shifted - shifter;
    const auto bits = hn::BitCast(hn::RebindToUnsigned<hn::DFromV<V>>(), shifted);
    power = hn::BitCast(hn::DFromV<V>(), hn::ShiftLeft<fraction_bits<V>>(bits));

    const V low = splat(x, ln2_low<V>);
    const V rough = hn::NegMulAdd(n, splat(x, ln2_high<V>), x), r = hn::NegMulAdd(n, low, rough), r2 = r * r;
    V curve;
    if constexpr (is_f32<V>) {
      const V first = hn::MulAdd(r, splat(x, 0.16666520), splat(x, 0.49999994));
      const V second = hn::MulAdd(r, splat(x, 0.008368781), splat(x, 0.041668393));
      curve = hn::MulAdd(r2, hn::MulAdd(r2, splat(x, 0.0013814467), second), first);
    } else {
      curve = polynomial(r, {2.0914707069612355e-09, 2.510524515390137e-08, 2.7557273594799413e-07,
                             2.755725533255441e-06, 2.480158732558584e-05, 0.00019841269874873975,
                             0.0013888888888883737, 0.00833333333332612, 0.04166666666666667, 0.1666666666666667, 0.5});
    }
    if constexpr (sizeof...(correction) == 0) {
      rest = hn::MulAdd(r2, curve, r);
    } else {
      const V lost = (hn::NegMulAdd(n, low, rough - r) + ... + correction);
      rest = r + hn::MulAdd(r2, curve, hn::MulAdd(lost, hn::MulAdd(r2, curve, r), lost));
    }
  }

  HWY_INLINE V value() const { return (rest + splat(rest, 1)) * power; }

  V power, rest;
};

template <class V>
HWY_INLINE V exp(V x) {
  return patched(Exponential(x).value(), hn::Abs(x) > splat(x, is_f32<V> ? 87 : 708), [&]() HWY_ATTR {
    // The limit is just past the point of overflow, and still inside the domain of Highway's Exp.
    return hn::Exp(hn::DFromV<V>(), hn::Min(x, splat(x, is_f32<V> ? 90 : 711)));
  });
}

/// exp for the terms of a softmax, where `x` is at most 0 and one term is 1. Results that are not normal become 0.
template <class V>
HWY_INLINE V exp_of_distance(V x) {
  return hn::IfThenZeroElse(x < splat(x, is_f32<V> ? -87.3 : -708), Exponential(x).value());
}

/// It splits `x` into 2^e (1 + f), with f from -1/3 to 1/3.
template <class V>
HWY_INLINE V log(V x) {
  if constexpr (!HWY_NATIVE_FMA) return sleef::log(x);
  const hn::DFromV<V> d;
  const auto bits = [](V v) HWY_ATTR { return hn::BitCast(hn::RebindToUnsigned<decltype(d)>(), v); };
  const V one = splat(x, 1), unit = splat(x, is_f32<V> ? 0x1p23 : 0x1p52);
  const auto biased = hn::ShiftRight<fraction_bits<V>>(bits(x) + (bits(one) - bits(splat(x, 2.0 / 3))));
  const V e = hn::BitCast(d, biased | bits(unit)) - (unit + splat(x, is_f32<V> ? 127 : 1023));
  const V f = hn::BitCast(d, bits(x) + bits(one) - hn::ShiftLeft<fraction_bits<V>>(biased)) - one;
  const V curve =
      is_f32<V> ? polynomial(f, {0.11612164612011674, -0.1272628908295227, 0.10853287900440187, -0.12221359181002925,
                                 0.14296178997151418, -0.16677973663216314, 0.1999985316596486, -0.2499984136445255,
                                 0.3333333366026371, -0.5000000035319969})
                : polynomial(f, {-0.07939220738959506, 0.08299114164317917,  -0.04062135417874393,
                                 0.0428595647779872,   -0.05693364746433828, 0.060259207799232356,
                                 -0.06237833409568958, 0.0665399278222035,   -0.07143528467736171,
                                 0.0769300696892426,   -0.08333310255758067, 0.09090885053379494,
                                 -0.10000000474985592, 0.11111111605841685,  -0.1249999999464158,
                                 0.14285714280133216,  -0.16666666666694324, 0.20000000000028806,
                                 -0.24999999999999958, 0.33333333333333287,  -0.5});
  // The sum `lead` keeps its rounding error, which joins the small terms.
  const V whole = e * splat(x, ln2_high<V>), lead = whole + f;
  const V value = lead + hn::MulAdd(curve * f, f, hn::MulAdd(e, splat(x, ln2_low<V>), (whole - lead) + f));
  using Limits = std::numeric_limits<hn::TFromV<V>>;
  return patched(value, hn::Not(x >= splat(x, Limits::min()) && x <= splat(x, Limits::max())),
                 [=]() HWY_ATTR { return sleef::log(x); });
}

template <class V>
HWY_INLINE V tanh(V x) {
  // tanh rounds to 1 from 20 on. On x86, Min gives its second operand at a NaN.
  const V size = hn::Min(splat(x, 20), hn::Abs(x));
  const Exponential e(size + size);
  const V grown = hn::MulAdd(e.power, e.rest, e.power - splat(x, 1));
  return hn::CopySign(grown / (grown + splat(x, 2)), x);
}

template <class V>
HWY_INLINE V sigmoid(V x) {
  const V small = exp(hn::Neg(hn::Abs(x)));  // Cannot overflow, so tiny results keep their digits.
  return hn::IfThenElse(x < splat(x, 0), small, splat(x, 1)) / (splat(x, 1) + small);
}

/// Fixes the `values` of sinh or cosh far from 0, where their magnitude is exp(|x|) / 2.
template <class V>
HWY_INLINE V with_exponential_tails(V values, V x) {
  return patched(values, hn::Abs(x) > splat(x, is_f32<V> ? 88 : 709), [=]() HWY_ATTR {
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
