#include "reel/prob/rejection.h"

#include <array>
#include <cmath>
#include <functional>

#include "reel/autograd/custom_gradient.h"
#include "reel/graph/control_flow.h"
#include "reel/ops/rounding.h"
#include "reel/prob/terms.h"

namespace reel::prob::detail {
namespace {

struct Proposal {
  Tensor value;     // f64.
  Tensor rejected;  // False for a NaN, so that the loop ends.
};

// Rejection sampling for a whole tensor. Returns the first accepted proposal for each element that is `wanted`, and 0
// for the others. The number of rounds grows with the logarithm of the number of elements.
Tensor first_accepted(const Tensor& wanted, const std::function<Proposal()>& propose) {
  using State = std::pair<Tensor, Tensor>;  // The values, and which are still wanted.
  const auto round = [&](const State& state) {
    const auto& [values, pending] = state;
    const Proposal proposal = propose();
    return State{where(pending, proposal.value, values), logical_and(pending, proposal.rejected)};
  };
  const State initial{zeros_like(wanted, DType::f64), wanted};
  return while_loop([](const State& state) { return any(state.second); }, round, initial).first;
}

// Marsaglia and Tsang's method, which proposes d (1 + w)^3 for a normal w. For a concentration below 1, it draws for a
// + 1 and multiplies by u^(1/a).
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

// For x >= 2. The slope is the integral of (log(t) - digamma(a)) p(t) / (x p(x)) from x upwards. It also equals minus
// the integral from 0 to x. This function picks the side on which the integrand keeps its sign, and integrates over s =
// log(t / x).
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

// The rejection methods are valid for a mean of at least this.
constexpr double large_mean = 10;

using OfCount = std::function<Tensor(In)>;

// Counts up from 0, and subtracts each count's mass from a uniform number until that is used up. `first` is the mass of
// 0, and `ratio(k)` is mass(k + 1) / mass(k).
Tensor by_inversion(const Shape& shape, In first, const OfCount& ratio) {
  using State = std::array<Tensor, 3>;  // The count, its mass, and what is left of the number.
  const auto goes_on = [](const State& state) { return logical_and(state[2] >= state[1], state[1] > 0); };
  const auto step = [&](const State& state) {
    const auto& [k, mass, left] = state;
    const Tensor moves = goes_on(state);
    return State{where(moves, k + 1, k), where(moves, mass * ratio(k), mass), where(moves, left - mass, left)};
  };
  const Tensor number = uniform_noise(shape, first);
  const State initial{zeros_like(number), broadcast_to(first, shape), number};
  return while_loop([&](const State& state) { return any(goes_on(state)); }, step, initial)[0];
}

struct Hat {
  Tensor a, b, centre, height;
};

Tensor by_rejection(In wanted, const Hat& hat, In largest, const OfCount& log_target) {
  return first_accepted(wanted, [&] {
    const Tensor u = uniform_noise(wanted.shape(), hat.a) - 0.5;
    const Tensor edge = maximum(0.5 - abs(u), 0x1p-54);
    const Tensor k = floor((2 * hat.a / edge + hat.b) * u + hat.centre);
    const Tensor outside = logical_or(k < 0, largest < k);
    const Tensor level =
        log_uniform_noise(wanted.shape(), wanted.device()) + log(hat.height / (hat.a / square(edge) + hat.b));
    return Proposal{k, logical_or(outside, level > log_target(where(outside, 0, k)))};
  });
}

// The logarithm of Poisson's mass, for a mean of 10 or more. Stirling's series takes out the terms that would cancel.
Tensor log_poisson(In k, In mean) {
  const Tensor large = k >= 30;
  const Tensor small = where(large, 0, k), n = where(large, k, mean), r = 1 / n, r2 = square(r);
  const Tensor deviance = n * log1p(maximum((n - mean) / mean, 0x1p-53 - 1)) - (n - mean);
  const Tensor stirling =
      log_sqrt_2pi + 0.5 * log(n) + r * (1.0 / 12 - r2 * (1.0 / 360 - r2 * (1.0 / 1260 - r2 / 1680)));
  return where(large, -deviance - stirling, small * log(mean) - mean - lgamma(small + 1));
}

}  // namespace

Tensor log_uniform_noise(const Shape& shape, Device device) {
  return log1p(-random::uniform(shape, DType::f64, device));
}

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

// A small mean is drawn by inversion, and a large one by Hörmann's transformed rejection (PTRS, 1993).
Tensor draw_poisson(const Shape& shape, const Tensor& rate) {
  const Tensor large = rate >= large_mean;
  const Tensor low = where(large, 0, rate), high = where(large, rate, large_mean);
  const Tensor few = by_inversion(shape, exp(-low), [&](In k) { return low / (k + 1); });

  const Tensor b = 0.931 + 2.53 * sqrt(high);
  const Hat hat{.a = 0.02483 * b - 0.059, .b = b, .centre = high + 0.43, .height = 1.1239 + 1.1328 / (b - 3.4)};
  return few +
         by_rejection(broadcast_to(large, shape), hat, high + infinity, [&](In k) { return log_poisson(k, high); });
}

// A small mean is drawn by inversion, and a large one by Hörmann's transformed rejection (BTRS, 1993).
Tensor draw_binomial(const Shape& shape, const Tensor& trials, const Tensor& probability) {
  const Tensor large = trials * probability >= large_mean;
  const Tensor low = where(large, 0, probability), odds = low / (1 - low);
  const Tensor few =
      by_inversion(shape, exp(trials * log1p(-low)), [&](In k) { return odds * (trials - k) / (k + 1); });

  const Tensor n = where(large, trials, 2 * large_mean), p = where(large, probability, 0.5);
  const Tensor mean = n * p, spread = sqrt(mean * (1 - p)), b = 1.15 + 2.53 * spread;
  const Hat hat{.a = 0.0248 * b + 0.01 * p - 0.0873, .b = b, .centre = mean + 0.5, .height = (2.83 + 5.1 / b) * spread};
  // The mass is proportional to that of two independent Poisson counts: the successes and the failures.
  const auto log_mass = [&](In k) { return log_poisson(k, mean) + log_poisson(n - k, n - mean); };
  const Tensor peak = log_mass(floor((n + 1) * p));
  return minimum(few, trials) +
         by_rejection(broadcast_to(large, shape), hat, n, [&](In k) { return log_mass(k) - peak; });
}

}  // namespace reel::prob::detail
