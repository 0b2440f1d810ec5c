#include "reel/prob/gamma_sampler.h"

#include <array>
#include <cmath>

#include "reel/autograd/custom_gradient.h"
#include "reel/prob/rejection.h"
#include "reel/prob/terms.h"

namespace reel::prob::detail {
namespace {

// Marsaglia and Tsang's method, which proposes d (1 + w)^3 for a normal w. Under a concentration of 1, it draws for
// a + 1 and multiplies by u^(1/a).
Tensor draw_log_gamma(In a) {
  const Tensor boosted = a < 1;
  const Tensor d = where(boosted, a + 1, a) - 1.0 / 3;
  const Tensor spread = rsqrt(d) / 3;
  const Tensor log_cube = first_accepted(ones_like(a, DType::boolean), [&] {
    const Tensor z = normal_noise(a.shape(), a);
    const Tensor negative = z * spread <= -1;
    const Tensor w = where(negative, 0, z * spread);
    const Tensor log_base = log1p(w);
    // 1 - v + log(v) for v = (1 + w)^3, with the ones cancelled beforehand.
    const Tensor log_ratio = 0.5 * square(z) + d * (3 * (log_base - w) - square(w) * (3 + w));
    return Proposal{3 * log_base, logical_or(negative, log_uniform_noise(a.shape(), a.device()) > log_ratio)};
  });
  return log(d) + log_cube + where(boosted, log_uniform_noise(a.shape(), a.device()) / a, 0);
}

// For x <= 2. The distribution function is x^a e^-x / gamma(a + 1) times the sum of x^n / ((a + 1) ... (a + n)).
Tensor slope_by_series(In a, In log_x) {
  const Tensor x = exp(log_x);
  Tensor term = ones_like(x), factor = digamma(a + 1) - log_x, total = factor;
  for (int n = 1; n <= 24; ++n) {
    const Tensor step = 1 / (a + n);
    term = term * x * step;
    factor = factor + step;
    total = total + term * factor;
  }
  return total / a;
}

struct Node {
  double position, weight;
};

// Gauss-Legendre quadrature on [0, 1], by Newton's method for the roots.
std::array<Node, 32> quadrature_nodes() {
  std::array<Node, 32> nodes{};
  const double order = nodes.size();
  for (size_t i = 0; i < nodes.size(); ++i) {
    double x = std::cos(pi * (static_cast<double>(i) + 0.75) / (order + 0.5)), slope = 0;
    for (int step = 0; step < 6; ++step) {
      double value = 1, lower = 0;
      for (int n = 1; n <= order; ++n) lower = std::exchange(value, ((2 * n - 1) * x * value - (n - 1) * lower) / n);
      slope = order * (x * value - lower) / (x * x - 1);
      x -= value / slope;
    }
    nodes[i] = {(1 + x) / 2, 1 / ((1 - x * x) * slope * slope)};
  }
  return nodes;
}

// How far from log(x), upwards or else downwards, the density of the logarithm has fallen by a factor of e^36 or more.
Tensor reach(In a, In x, In upwards) {
  constexpr double fall = 36;
  const auto root = [](In square_term, In linear_term, double constant) {
    return 2 * constant / (linear_term + sqrt(square(linear_term) + 4 * constant * square_term));
  };
  // These solve the equation with e^s - 1 - s bounded by s^2 / 2 for s > 0, and by s^2 / (2 - s) for s < 0.
  const Tensor gap = where(upwards, x - a, a - x);
  const Tensor up = log1p((fall + a * root(0.5 * x, gap, fall)) / x);
  return where(upwards, up, -root(where(upwards, x, a), 2 * gap - fall, 2 * fall));
}

// For x >= 2. The slope is the integral of (log(t) - digamma(a)) p(t) / (x p(x)) from x upwards, and also minus that
// from 0 to x. Of the two this takes the one in which the sign does not change, over s = log(t / x).
Tensor slope_by_quadrature(In a, In log_x) {
  static const std::array nodes = quadrature_nodes();
  const Tensor x = exp(log_x), score = log_x - digamma(a);
  const Tensor end = reach(stop_gradient(a), stop_gradient(x), score > 0);
  Tensor total = zeros_like(x);
  for (const auto& [position, weight] : nodes) {
    const Tensor s = position * end;
    total = total + weight * (score + s) * exp(a * s - x * expm1(s));
  }
  return total * end;
}

}  // namespace

Tensor log_gamma_slope(const Tensor& concentration, const Tensor& log_x) {
  // Above 1e10, x is normal to within the rounding of the quadrature.
  const Tensor small = log_x < log_2, huge = concentration > 1e10;
  const Tensor spared = logical_or(small, huge);
  const Tensor by_series = slope_by_series(concentration, where(small, log_x, 0));
  const Tensor by_quadrature = slope_by_quadrature(where(spared, 1, concentration), where(spared, 1, log_x));
  return where(small, by_series, where(huge, 2 / (exp(log_x) + concentration), by_quadrature));
}

Tensor log_gamma_noise(const Shape& shape, const Tensor& concentration) {
  const auto rule = [](In a, In log_x, In derivative) { return derivative * log_gamma_slope(a, log_x); };
  return custom_gradient([](In a) { return draw_log_gamma(a); }, rule, rule)(broadcast_to(concentration, shape));
}

}  // namespace reel::prob::detail
