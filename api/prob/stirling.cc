#include "reel/prob/stirling.h"

#include <array>
#include <span>

#include "reel/prob/terms.h"

namespace reel::prob::detail {
namespace {

// Stirling's series in 1 / a, and the series of its derivative. Above `series_start`, both are exact to rounding.
constexpr double series_start = 16;
constexpr std::array error_series{1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680, 1.0 / 1188};
constexpr std::array slope_series{-1.0 / 12, 1.0 / 120, -1.0 / 252, 1.0 / 240, -1.0 / 132, 691.0 / 32760};

// There are at least two coefficients, and the constant term comes first.
Tensor polynomial(std::span<const double> coefficients, In x) {
  Tensor value = x * coefficients.back();
  for (size_t i = coefficients.size() - 2; i > 0; --i) value = x * (std::move(value) + coefficients[i]);
  return std::move(value) + coefficients[0];
}

// `lgamma(k + 1) - k log(k) + k` for a whole k.
Tensor reduced_log_factorial(In k) {
  const Tensor none = k == 0, some = where(none, 1, k);
  return where(none, 0, log_sqrt_2pi + 0.5 * log(some) + stirling_error(some));
}

}  // namespace

Tensor stirling_error(In a) {
  const Tensor large = a > series_start;
  const Tensor small = where(large, 1, a), r = 1 / where(large, a, 1);
  return where(large, r * polynomial(error_series, square(r)),
               lgamma(small) - (small - 0.5) * log(small) + (small - log_sqrt_2pi));
}

Tensor stirling_slope(In a) {
  const Tensor large = a > series_start;
  const Tensor small = where(large, 1, a), r2 = square(1 / where(large, a, 1));
  return where(large, r2 * polynomial(slope_series, r2), digamma(small) - log(small) + 0.5 / small);
}

Tensor reduced_lgamma(In a) { return stirling_error(a) - 0.5 * log(a) + log_sqrt_2pi; }
Tensor reduced_digamma(In a) { return stirling_slope(a) - 0.5 / a; }

Tensor deviance(In k, In m) {
  // log(k / m) is 2 atanh(v), and the first term of that series cancels.
  constexpr std::array atanh_series{2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13};
  const Tensor gap = k - m, near = abs(gap) < 0.1 * m;
  const Tensor v = where(near, gap, 0) / where(near, k + m, 1), v2 = square(v);
  const Tensor result =
      where(near, v * (gap + k * v2 * polynomial(atanh_series, v2)), k * (floored_log(k) - floored_log(m)) - gap);
  return where(logical_and(m == 0, k > 0), infinity, result);
}

// For a large `a`, the formula uses y = x / mean, unless y is so far from 1 that it could leave the range of f64.
Tensor log_gamma_density(Zeros* zeros, In x, In a, In rate, bool share) {
  const Tensor large = a > large_size, size = where(large, a, large_size), r = 1 / size;
  const Tensor scale = where(large, rate / size, 0), relative = x * scale;
  const Tensor scaled = logical_and(relative > 1e-100, relative < 1e100);
  const Tensor y = where(scaled, relative, x), power = a - 1, log_rate = log(rate);
  const Tensor stirling = log_sqrt_2pi + 0.5 * log(size) + r * polynomial(std::span(error_series).first(2), square(r));
  const Tensor constant = where(scaled, log_rate - stirling, a * log_rate - lgamma(a));
  const Tensor held = share ? stop_gradient(x) : x;
  const Tensor linear = where(scaled, a, rate) * where(scaled, (share ? held * scale : relative) - 1, held);
  return power * zeros->log(y, power) - linear + constant;
}

Tensor log_binomial_mass(In k, In j, In n, In log_p, In log_q) {
  // The logarithms of each mean over its count.
  const Tensor s = log_p + log1p(j / maximum(k, 1)), t = log_q + log1p(k / maximum(j, 1));
  // The means add up to the counts, so the surplus is 0 except for the rounding of s and t. Subtracting it cancels that
  // rounding.
  const Tensor large = minimum(k, j) > large_size;
  const auto surplus = [&](In count, In log_ratio) {
    return stop_gradient(where(large, count, 0)) * expm1(stop_gradient(log_ratio));
  };
  const Tensor constant = reduced_log_factorial(n) - reduced_log_factorial(k) - reduced_log_factorial(j);
  return (k * s + j * t) - (surplus(k, s) + surplus(j, t)) + constant;
}

}  // namespace reel::prob::detail
