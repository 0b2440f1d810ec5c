// The error functions and the gamma functions of f32 and f64 vectors, for the formulas in ops/internal/primitives.h.

// Highway includes this file once for each instruction set.
#if defined(REEL_SPECIAL_FUNCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_SPECIAL_FUNCTIONS_INL_H
#undef REEL_SPECIAL_FUNCTIONS_INL_H
#else
#define REEL_SPECIAL_FUNCTIONS_INL_H
#endif

#include <cmath>
#include <numbers>

#include "reel/device/cpu/simd/real_functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

namespace sleef {
REEL_SLEEF_UNARY(erf, u10)
REEL_SLEEF_UNARY(erfc, u15)
REEL_SLEEF_UNARY(lgamma, u10)
}  // namespace sleef

/// erf(x) / x - 1, for |x| up to 1 in f32, and up to 1/2 in f64.
template <class V>
HWY_INLINE V central_erf(V x) {
  return is_f32<V> ? polynomial(x * x,
                                {7.875875062685488e-05, -0.000801686428716587, 0.005189087423433974,
                                 -0.026854212010626412, 0.11283594715160218, -0.37612626666720334, 0.12837916584835093})
                   : polynomial(x * x, {1.4725865480556744e-06, -1.4845849259707869e-05, 0.00012053335124353741,
                                        -0.0008548297753674966, 0.00522397737302147, -0.026866170632887928,
                                        0.11283791670925353, -0.37612638903183476, 0.12837916709551256});
}

/// erfc from 1/2 up to `far`, as exp(-x^2) (5/4 + p) / (1 + 2x) with a small p. Each step keeps its rounding error.
template <class V>
struct OuterErfc {
  static constexpr double far = is_f32<V> ? 9.1 : 26.4;

  static HWY_INLINE V at(V x) {
    const V one = splat(x, 1), centre = splat(x, is_f32<V> ? 2 : 4), share = one / (x + centre);
    const V rough = (x - centre) * share;
    const V t = hn::MulAdd(share, hn::NegMulAdd(rough, x, hn::NegMulAdd(rough + one, centre, x)), rough);
    const V p =
        is_f32<V>
            ? polynomial(t, {0.00022075329219469194, -0.00032203576596866125, -0.0014727891083888796,
                             0.0012243894546132186, 0.008727938015683973, -0.008026479777924924, -0.054220676703852305,
                             0.1640507778326681, -0.16603036833576648, -0.09276381709640394, 0.0269783813551314})
            : polynomial(
                  t, {1.7622474857085863e-09,  -9.802382331652185e-09, -1.7806362201582318e-08, 1.0367599353225845e-07,
                      7.466361864677503e-08,   -8.200094195689014e-07, 2.936476101344524e-07,   5.706828932028905e-06,
                      -1.1221891280512115e-05, -2.439819373559034e-05, 0.00015062161732201472,  -0.00019925693047993966,
                      -0.0007577732743670983,  0.005031970012933074,   -0.01619773405986272,    0.03716751553433654,
                      -0.06633036581204461,    0.09373283499850579,    -0.10103906603631178,    0.06809705425468913,
                      0.015379652102619868,    -0.1396211168405625,    -0.01700488137444749});
    const V lead = splat(x, 1.25), divisor = one + (x + x), inverse = one / divisor, quotient = (lead + p) * inverse;
    const V residue = hn::NegMulAdd(quotient, (x + x) - (divisor - one), hn::NegMulAdd(quotient, divisor, lead) + p);
    const V square = x * x, correction = residue * inverse;
    const Exponential e(-square, hn::NegMulAdd(x, x, square));
    return (quotient + hn::MulAdd(quotient, e.rest, hn::MulAdd(correction, e.rest, correction))) * e.power;
  }
};

template <class V>
HWY_INLINE V erfc(V x) {
  if constexpr (!HWY_NATIVE_FMA) return sleef::erfc(x);
  const V far = splat(x, OuterErfc<V>::far), outer = OuterErfc<V>::at(hn::Min(far, hn::Abs(x)));
  const V one = splat(x, 1), lead = one - x, central = lead + hn::NegMulAdd(x, central_erf(x), (one - lead) - x);
  const V value = where(hn::Abs(x) < splat(x, 0.5), central, where(x < splat(x, 0), splat(x, 2) - outer, outer));
  return patched(value, x > far, [=]() HWY_ATTR { return sleef::erfc(x); });
}

template <class V>
HWY_INLINE V erf(V x);

/// In f32, erfc(x) is the exponential of a polynomial.
template <class V>
HWY_INLINE V fast_erf(V x) {
  if constexpr (is_f32<V>) {
    const V size = hn::Min(splat(x, 4), hn::Abs(x));
    const Exponential e(size * polynomial(size, {-3.144005275279151e-05, 0.0003088013015227469, -0.001032398876795412,
                                                 -0.0005369377629292262, 0.01958396394809518, -0.10291961484750183,
                                                 -0.6365977331662668, -1.128380251516931}));
    return hn::CopySign(hn::NegMulAdd(e.power, e.rest, splat(x, 1) - e.power), x);
  } else {
    return erf(x);
  }
}

template <class V>
HWY_INLINE V erf(V x) {
  const V size = hn::Abs(x), central = hn::MulAdd(x, central_erf(x), x);
  if constexpr (!HWY_NATIVE_FMA) {
    return where(size < splat(x, 0x1p-30), central, sleef::erf(x));  // SLEEF's loses a digit near the denormals.
  } else if constexpr (is_f32<V>) {
    return where(size < splat(x, 1), central, fast_erf(x));
  } else {
    const V outer = splat(x, 1) - OuterErfc<V>::at(hn::Min(splat(x, 6), size));
    return where(size < splat(x, 0.5), central, hn::CopySign(outer, x));
  }
}

/// Applies a function of f64 vectors to a vector of either dtype.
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
// the last f64 below 1.
inline HWY_NOINLINE F64 wide_erfinv(F64 x) {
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

HWY_INLINE F64 erfinv(F64 x) { return wide_erfinv(x); }
HWY_INLINE F32 erfinv(F32 x) {
  const F32 one = splat(x, 1), t = splat(x, -3) - log((one - x) * (one + x));
  return patched(
      x * polynomial(t, {7.079419551810074e-10, -5.436658685924604e-09, -2.0165097598704328e-08, 4.476902890453769e-07,
                         -1.7616681960314948e-06, -1.270402523634912e-05, 0.00019508311252938712,
                         -0.0008362042576105553, -0.005738144994441828, 0.24163041472218416, 1.6235420064648298}),
      t > splat(x, 3), [=]() HWY_ATTR { return in_f64(x, wide_erfinv); });
}

/// SLEEF's lgamma overflows where x log(x) does, which is a little too soon.
template <class V>
HWY_INLINE V lgamma(V x) {
  return patched(sleef::lgamma(x), x > splat(x, 0x1p100), [=]() HWY_ATTR { return x * (log(x) - splat(x, 1)); });
}

// digamma and polygamma sum the first terms of their series, and take the rest from the Euler-Maclaurin formula, as
// device/cuda/source/polygamma.cuh does. With this many terms and corrections, the truncation error is below the
// rounding error of f64, for every order and argument.
inline constexpr int summed_terms = 10;
inline constexpr int corrections = 8;

/// The Bernoulli numbers of even index.
inline constexpr double bernoulli[corrections + 1] = {1,        1.0 / 6,       -1.0 / 30, 1.0 / 42,     -1.0 / 30,
                                                      5.0 / 66, -691.0 / 2730, 7.0 / 6,   -3617.0 / 510};

/// digamma for finite x > 0, computed as digamma(x) - digamma(root). Every term has the factor x - root, so nothing
/// cancels.
HWY_INLINE F64 positive_digamma(F64 x) {
  constexpr double root = 1.4616321449683622, rest_of_root = 9.549995429965697e-17;
  constexpr double b = 1 / (root + summed_terms);
  const F64 a = splat(x, 1) / (x + splat(x, summed_terms));

  // The corrections are a polynomial in a^2, minus the same polynomial in b^2. `quotient` is that difference over a^2 -
  // b^2.
  F64 quotient = splat(x, 0);
  double coefficient = 0;
  HWY_UNROLL(8)
  for (int j = corrections; j > 0; --j) {
    coefficient = coefficient * b * b + bernoulli[j] / (2 * j);
    quotient = hn::MulAdd(quotient, a * a, splat(x, coefficient));
  }
  F64 slope = a * splat(x, b) * hn::MulAdd(a + splat(x, b), quotient, splat(x, 0.5));
  HWY_UNROLL(10)
  for (int k = summed_terms - 1; k >= 0; --k) slope += splat(x, 1 / (root + k)) / (x + splat(x, k));
  const F64 distance = x - splat(x, root) - splat(x, rest_of_root);
  return hn::MulAdd(distance, slope, log1p(distance * splat(x, b)));
}

inline HWY_NOINLINE F64 wide_digamma(F64 x) {
  const F64 zero = splat(x, 0), pi = splat(x, std::numbers::pi);
  const F64 right = positive_digamma(hn::IfThenElse(x < zero, splat(x, 1) - x, x));
  const F64 reflected = patched(right, x < zero, [=]() HWY_ATTR {
    const F64 fraction = x - hn::Round(x);
    return hn::IfThenElse(fraction == zero, splat(x, NAN), right - pi / tan(pi * fraction));
  });
  const F64 infinity = splat(x, INFINITY);
  return hn::IfThenElse(x == zero, hn::CopySign(infinity, hn::Neg(x)), hn::IfThenElse(x == infinity, x, reflected));
}

/// `scale` times Hurwitz's zeta(n + 1, x), the sum of 1 / (x + k)^(n + 1) over k >= 0, for x >= 0.
inline HWY_NOINLINE F64 scaled_zeta(int n, F64 x, double scale) {
  // Multiplies one factor at a time, so that the product underflows only if the final result does.
  const auto scaled_power = [=](F64 base) HWY_ATTR {
    F64 product = splat(x, scale);
    for (int i = 0; i < n; ++i) product *= base;
    return product;
  };
  const F64 a = splat(x, 1) / (x + splat(x, summed_terms));
  F64 series = splat(x, bernoulli[corrections]);
  HWY_UNROLL(8)
  for (int j = corrections - 1; j >= 0; --j) {
    const double ratio = (n + 2 * j) * (n + 2 * j + 1) * (1.0 / ((2 * j + 1) * (2 * j + 2)));
    series = hn::MulAdd(series, a * a * splat(x, ratio), splat(x, bernoulli[j]));
  }
  F64 total = scaled_power(a) * hn::MulAdd(a, splat(x, 0.5), series / splat(x, n));
  for (int k = summed_terms - 1; k >= 0; --k) {
    const F64 inverse = splat(x, 1) / (x + splat(x, k));
    total = hn::MulAdd(scaled_power(inverse), inverse, total);
  }
  return total;
}

/// polygamma(n, x) is (-1)^(n + 1) n! zeta(n + 1, x). At a pole, the result is the limit from the right.
inline HWY_NOINLINE F64 wide_polygamma(double order, F64 x) {
  if (!(order >= 1 && order <= 170) || order != static_cast<int>(order)) return splat(x, NAN);
  const int n = static_cast<int>(order);
  double factorial = 1;
  for (int k = 2; k <= n; ++k) factorial *= k;
  const F64 sign = splat(x, n % 2 == 1 ? 1 : -1);

  // For x < 0, take the series over both sides of 0, and subtract the terms to the left of x.
  return sign * patched(scaled_zeta(n, hn::Abs(x), factorial), x < splat(x, 0), [=]() HWY_ATTR {
           const F64 above = x - hn::Floor(x), below = hn::Ceil(x) - x;
           const F64 both_sides = scaled_zeta(n, above, 1) + sign * scaled_zeta(n, below, 1);
           const F64 zeta = both_sides - sign * scaled_zeta(n, splat(x, 1) + hn::Abs(x), 1);
           return hn::IfThenElse(above == splat(x, 0), splat(x, INFINITY), splat(x, factorial) * zeta);
         });
}

template <class V>
HWY_INLINE V digamma(V x) {
  return in_f64(x, wide_digamma);
}

/// Every lane has the same order, since the op's shape rule allows only one.
template <class V>
HWY_INLINE V polygamma(V order, V x) {
  return in_f64(x, [=](F64 wide) HWY_ATTR { return wide_polygamma(hn::GetLane(order), wide); });
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
