// A small mean is drawn by inversion, and a large one by Hörmann's transformed rejection (PTRS and BTRS, 1993).

#include "reel/prob/count_samplers.h"

#include "reel/graph/control_flow.h"
#include "reel/ops/rounding.h"
#include "reel/prob/rejection.h"
#include "reel/prob/terms.h"

namespace reel::prob::detail {
namespace {

// The rejection methods hold from this mean up.
constexpr double large_mean = 10;

using OfCount = std::function<Tensor(In)>;

// Walks up from 0, whose mass is `first`, until a uniform number is spent. `ratio(k)` is mass(k + 1) / mass(k).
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

Tensor draw_poisson(const Shape& shape, const Tensor& rate) {
  const Tensor large = rate >= large_mean;
  const Tensor low = where(large, 0, rate), high = where(large, rate, large_mean);
  const Tensor few = by_inversion(shape, exp(-low), [&](In k) { return low / (k + 1); });

  const Tensor b = 0.931 + 2.53 * sqrt(high);
  const Hat hat{.a = 0.02483 * b - 0.059, .b = b, .centre = high + 0.43, .height = 1.1239 + 1.1328 / (b - 3.4)};
  return few +
         by_rejection(broadcast_to(large, shape), hat, high + infinity, [&](In k) { return log_poisson(k, high); });
}

Tensor draw_binomial(const Shape& shape, const Tensor& trials, const Tensor& probability) {
  const Tensor large = trials * probability >= large_mean;
  const Tensor low = where(large, 0, probability), odds = low / (1 - low);
  const Tensor few =
      by_inversion(shape, exp(trials * log1p(-low)), [&](In k) { return odds * (trials - k) / (k + 1); });

  const Tensor n = where(large, trials, 2 * large_mean), p = where(large, probability, 0.5);
  const Tensor mean = n * p, spread = sqrt(mean * (1 - p)), b = 1.15 + 2.53 * spread;
  const Hat hat{.a = 0.0248 * b + 0.01 * p - 0.0873, .b = b, .centre = mean + 0.5, .height = (2.83 + 5.1 / b) * spread};
  // Up to a factor, the mass is that of two independent Poisson counts: the successes and the failures.
  const auto log_mass = [&](In k) { return log_poisson(k, mean) + log_poisson(n - k, n - mean); };
  const Tensor peak = log_mass(floor((n + 1) * p));
  return minimum(few, trials) +
         by_rejection(broadcast_to(large, shape), hat, n, [&](In k) { return log_mass(k) - peak; });
}

}  // namespace reel::prob::detail
