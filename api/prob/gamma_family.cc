// Gamma, and the distributions that are made from it.

#include "reel/ops/softmax.h"
#include "reel/prob/continuous.h"
#include "reel/prob/family_record.h"
#include "reel/prob/rejection.h"
#include "reel/prob/stirling.h"
#include "reel/prob/terms.h"

namespace reel::prob {
namespace {

using namespace detail;

constexpr Signature::Rule concentration_rule{"concentration", &domain::positive}, rate_rule{"rate", &domain::positive};

constexpr FamilyRecord exponential{
    .signature = {"Exponential", {{rate_rule}}},
    .support = &domain::non_negative,
    .log_prob = [](In x, In rate) { return log(rate) - rate * x; },
    .sample =
        [](const Shape& shape, In rate) {
          // The 24 bits of f32 would end the tail at 17 means, and make one draw in 2^24 exactly 0.
          return -log_uniform_noise(shape, rate.device()).astype(rate.dtype()) / rate;
        },
    .mean = [](In rate) { return 1 / rate; },
    .variance = [](In rate) { return square(1 / rate); },
    .entropy = [](In rate) { return 1 - log(rate); },
    .mean_log = [](In rate) { return -std::numbers::egamma - log(rate); },
    .jensen_gap = [](In rate) { return full_like(rate, std::numbers::egamma); },
    .kl =
        [](In rate, In other) {
          const Tensor log_ratio = log(other / rate);
          return expm1(log_ratio) - log_ratio;
        },
};

// The entropy for a rate of 1. Where the formula's terms cancel, it uses the series in 1 / a.
Tensor gamma_entropy(In a) {
  const Tensor large = a > 500;
  const Tensor small = where(large, 1, a), r = 1 / where(large, a, 1);
  return where(large, 0.5 + log_sqrt_2pi - 0.5 * log(r) - r * (1.0 / 3 + r * (1.0 / 12 + r * (1.0 / 90 - r / 120))),
               small + lgamma(small) + (1 - small) * digamma(small));
}

// The divergence between Gammas with these concentrations and equal means.
Tensor spread_divergence(In a, In b) {
  return deviance(a, b) / (2 * a) + (stirling_error(b) - stirling_error(a) - (b - a) * stirling_slope(a));
}

constexpr auto gamma_kl = [](In a, In rate, In b, In other_rate) {
  return spread_divergence(a, b) + deviance(b, a * (other_rate / rate));
};

Tensor log_power(Zeros* zeros, In x, In exponent) { return exponent * zeros->log(x, exponent); }

constexpr FamilyRecord gamma_record{
    .signature = {"Gamma", {{concentration_rule, rate_rule}}},
    .support = &domain::non_negative,
    .wide = true,
    .log_rest = [](Zeros* zeros, In x, In a, In rate) { return log_gamma_density(zeros, x, a, rate); },
    .small_log_rest = [](Zeros* zeros, In x, In a,
                         In rate) { return log_power(zeros, x, a - 1) - rate * x + (a * log(rate) - lgamma(a)); },
    .sizes = 1,
    .sample = [](const Shape& shape, In a, In rate) { return bounded_exp(log_gamma_noise(shape, a) - log(rate)); },
    .mean = [](In a, In rate) { return a / rate; },
    .variance = [](In a, In rate) { return a / rate / rate; },
    .entropy = [](In a, In rate) { return gamma_entropy(a) - log(rate); },
    .mean_log = [](In a, In rate) { return digamma(a) - log(rate); },
    .jensen_gap = [](In a) { return -reduced_digamma(a); },
    .kl = gamma_kl,
};

constexpr auto small_inverse_gamma = [](Zeros*, In x, In a, In rate) {
  return (a * log(rate) - lgamma(a)) - (a + 1) * log(x) - rate / x;
};

constexpr FamilyRecord inverse_gamma{
    .signature = {"InverseGamma", {{concentration_rule, rate_rule}}},
    .support = &domain::positive,
    .wide = true,
    .log_rest =
        [](Zeros* zeros, In x, In a, In rate) {
          const Tensor standard = rate / x, cancels = logical_and(a > large_size, abs(standard - a) < 0.5 * a);
          const Tensor y = where(cancels, standard, a) / a;
          return where(cancels, a * (log(y) - (y - 1)) - reduced_lgamma(a) - log(x),
                       small_inverse_gamma(zeros, x, a, rate));
        },
    .small_log_rest = small_inverse_gamma,
    .sizes = 1,
    .sample = [](const Shape& shape, In a, In rate) { return bounded_exp(log(rate) - log_gamma_noise(shape, a)); },
    .mean = [](In a, In rate) { return where(a > 1, rate / where(a > 1, a - 1, 1), infinity); },
    .variance =
        [](In a, In rate) {
          const Tensor b = where(a > 2, a, 3);
          return where(a > 2, square(rate / (b - 1)) / (b - 2), infinity);
        },
    .entropy = [](In a, In rate) { return gamma_entropy(a) - 2 * digamma(a) + log(rate); },
    .mean_log = [](In a, In rate) { return log(rate) - digamma(a); },
    .jensen_gap = [](In a) { return reduced_digamma(a) + log1p(1 / where(a > 1, a - 1, 1)); },
    .kl = gamma_kl,
};

// Independent Gammas of one rate factor into their sum and their shares of that sum. The shares are Beta or Dirichlet,
// and independent of the sum. So the log-density and the divergence of a Beta or a Dirichlet are those of the Gammas
// minus that of the sum. The rate is the total concentration, which gives the sum a mean of 1. This function is the
// divergence of one of those Gammas.
Tensor share_divergence(In a, In total, In b, In other_total) {
  return spread_divergence(a, b) + other_total * deviance(b / other_total, a / total);
}

constexpr FamilyRecord beta_record{
    .signature = {"Beta", {{{"concentration1", &domain::positive}, {"concentration0", &domain::positive}}}},
    .support = &domain::unit,
    .wide = true,
    .log_rest =
        [](Zeros* zeros, In x, In a, In b) {
          const Tensor total = a + b, first = log_gamma_density(zeros, x, a, total);
          return first + log_gamma_density(zeros, 1 - x, b, total) + reduced_lgamma(total);
        },
    .small_log_rest =
        [](Zeros* zeros, In x, In a, In b) {
          const Tensor first = log_power(zeros, x, a - 1), power = b - 1;
          return first + power * zeros->log_complement(x, power) - (lgamma(a) + lgamma(b) - lgamma(a + b));
        },
    .sizes = 2,
    .sample =
        [](const Shape& shape, In a, In b) {
          const Tensor first = log_gamma_noise(shape, a);
          return sigmoid(first - log_gamma_noise(shape, b));
        },
    .mean = [](In a, In b) { return a / (a + b); },
    .variance = [](In a, In b) { return a / (a + b) * (b / (a + b)) / (a + b + 1); },
    // Changing variables from the Gammas to their sum and shares costs log(sum) for each Gamma but one.
    .entropy = [](In a, In b) { return gamma_entropy(a) + gamma_entropy(b) - gamma_entropy(a + b) - digamma(a + b); },
    .mean_log = [](In a, In b) { return digamma(a) - digamma(a + b); },
    .jensen_gap = [](In a, In b) { return b / (a + b) / (2 * a) + (stirling_slope(a + b) - stirling_slope(a)); },
    .kl =
        [](In a, In b, In c, In d) {
          const Tensor total = a + b, other = c + d;
          return share_divergence(a, total, c, other) + share_divergence(b, total, d, other) -
                 spread_divergence(total, other);
        },
};

Tensor small_dirichlet(Zeros* zeros, In x, In a) {
  return sum(log_power(zeros, x, a - 1), -1) - (sum(lgamma(a), -1) - lgamma(sum(a, -1)));
}

Tensor any_dirichlet(Zeros* zeros, In x, In a) {
  const Tensor total = sum(a, -1);
  return sum(log_gamma_density(zeros, x, a, expand_dims(total, -1), /*share=*/true), -1) + reduced_lgamma(total);
}

template <auto OnSimplex>
constexpr auto dirichlet_log_rest = [](Zeros* zeros, In x, In a) {
  const Tensor outside = sum_is_not_one(x);
  const Tensor inside = where(expand_dims(outside, -1), 1, x);
  // Large concentrations would magnify the rounding of the sum, so the value is that of x / sum(x). The gradient stays
  // that of the usual formula.
  return where(outside, -infinity, OnSimplex(zeros, inside / stop_gradient(sum(inside, -1, true)), a));
};

constexpr FamilyRecord dirichlet{
    .signature = {"Dirichlet", {{{"concentration", &domain::positive, 1}}}},
    .support = &domain::unit,
    .event_ndim = 1,
    .wide = true,
    .log_rest = dirichlet_log_rest<any_dirichlet>,
    .small_log_rest = dirichlet_log_rest<small_dirichlet>,
    .sizes = 1,
    .sample = [](const Shape& shape, In a) { return softmax(log_gamma_noise(shape, a)); },
    .mean = [](In a) { return a / sum(a, -1, true); },
    .variance =
        [](In a) {
          const Tensor total = sum(a, -1, true);
          // If one concentration dwarfs the others, `total - a` would lose them to rounding.
          const Tensor most = a > 0.75 * total, others = where(most, sum(where(most, 0, a), -1, true), total - a);
          return a / total * (others / total) / (total + 1);
        },
    .entropy =
        [](In a) {
          const Tensor total = sum(a, -1);
          return sum(gamma_entropy(a), -1) - gamma_entropy(total) - (a.shape()[-1] - 1) * digamma(total);
        },
    .kl =
        [](In a, In b) {
          const Tensor total = sum(a, -1, true), other = sum(b, -1, true);
          return sum(share_divergence(a, total, b, other), -1) - squeeze(spread_divergence(total, other), -1);
        },
};

}  // namespace

Exponential::Exponential(Parameter rate) : Family(exponential, {std::move(rate)}) {}

Gamma::Gamma(Parameter concentration, Parameter rate)
    : Family(gamma_record, {std::move(concentration), std::move(rate)}) {}

InverseGamma::InverseGamma(Parameter concentration, Parameter rate)
    : Family(inverse_gamma, {std::move(concentration), std::move(rate)}) {}

Beta::Beta(Parameter concentration1, Parameter concentration0)
    : Family(beta_record, {std::move(concentration1), std::move(concentration0)}) {}

Dirichlet::Dirichlet(Parameter concentration) : Family(dirichlet, {std::move(concentration)}) {}

}  // namespace reel::prob
