// The formulas of digamma and polygamma, in f64 for every dtype. device/cpu/simd/special_functions-inl.h explains them.
#pragma once

#include "formulas.cuh"

namespace reel::cuda::formula {

constexpr int summed_terms = 10;
constexpr int corrections = 8;

/// The Bernoulli number of index 2j.
__device__ inline f64 bernoulli(int j) {
  const f64 numbers[corrections + 1] = {1,        1.0 / 6,       -1.0 / 30, 1.0 / 42,     -1.0 / 30,
                                        5.0 / 66, -691.0 / 2730, 7.0 / 6,   -3617.0 / 510};
  return numbers[j];
}

__device__ inline f64 not_a_number() { return __uint_as_float(0x7fc00000); }

/// digamma for finite x > 0, computed as digamma(x) - digamma(root).
__device__ inline f64 positive_digamma(f64 x) {
  constexpr f64 root = 1.4616321449683622, rest_of_root = 9.549995429965697e-17;
  constexpr f64 b = 1 / (root + summed_terms);
  const f64 a = 1 / (x + summed_terms);
  f64 quotient = 0, coefficient = 0;
#pragma unroll
  for (int j = corrections; j > 0; --j) {
    coefficient = coefficient * b * b + bernoulli(j) / (2 * j);
    quotient = quotient * (a * a) + coefficient;
  }
  f64 slope = a * b * ((a + b) * quotient + 0.5);
#pragma unroll
  for (int k = summed_terms - 1; k >= 0; --k) slope += 1 / (root + k) / (x + k);
  const f64 distance = x - root - rest_of_root;
  return distance * slope + log1p(distance * b);
}

template <class T>
__device__ T digamma(T x) {
  constexpr f64 pi = 3.141592653589793;
  if (x == 0) return -1 / x;
  if (x == highest<T>()) return x;
  const f64 right = positive_digamma(x < 0 ? 1.0 - x : x);
  if (x > 0) return T(right);
  const f64 fraction = x - round(x);
  return T(fraction == 0 ? not_a_number() : right - pi / tan(pi * fraction));
}

/// `scale` times Hurwitz's zeta(n + 1, x), for x >= 0.
__device__ inline f64 scaled_zeta(int n, f64 x, f64 scale) {
  const auto scaled_power = [=](f64 base) {
    f64 product = scale;
#pragma unroll 1
    for (int i = 0; i < n; ++i) product *= base;
    return product;
  };
  const f64 a = 1 / (x + summed_terms);
  f64 series = bernoulli(corrections);
#pragma unroll
  for (int j = corrections - 1; j >= 0; --j) {
    const f64 ratio = (n + 2 * j) * (n + 2 * j + 1) * (1.0 / ((2 * j + 1) * (2 * j + 2)));
    series = series * (a * a * ratio) + bernoulli(j);
  }
  f64 total = scaled_power(a) * (a / 2 + series / n);
#pragma unroll 1
  for (int k = summed_terms - 1; k >= 0; --k) {
    const f64 inverse = 1 / (x + k);
    total += scaled_power(inverse) * inverse;
  }
  return total;
}

template <class T>
__device__ T polygamma(T order, T narrow) {
  if (!(order >= 1 && order <= 170) || order != trunc(order)) return T(not_a_number());
  const int n = int(order);
  f64 factorial = 1;
  for (int k = 2; k <= n; ++k) factorial *= k;
  const f64 x = narrow, sign = n % 2 == 1 ? 1 : -1;
  if (x >= 0) return T(sign * scaled_zeta(n, x, factorial));
  const f64 above = x - floor(x), below = ceil(x) - x;
  if (above == 0) return T(sign) * highest<T>();
  const f64 both_sides = scaled_zeta(n, above, 1) + sign * scaled_zeta(n, below, 1);
  return T(sign * factorial * (both_sides - sign * scaled_zeta(n, 1 - x, 1)));
}

}  // namespace reel::cuda::formula
