// Gamma, and the distributions that are made from it.

#include "reel/ops/softmax.h"
#include "reel/prob/continuous.h"
#include "reel/prob/family_record.h"
#include "reel/prob/gamma_sampler.h"
#include "reel/prob/terms.h"

namespace reel::prob {
namespace {

using namespace detail;

constexpr Signature::Rule concentration_rule{"concentration", &domain::positive}, rate_rule{"rate", &domain::positive};

constexpr FamilyRecord exponential{
    .signature = {"Exponential", {{rate_rule}}},
    .support = &domain::non_negative,
    .log_prob = [](In x, In rate) { return log(rate) - rate * x; },
    .sample = [](const Shape& shape, In rate) { return -log1p(-uniform_noise(shape, rate)) / rate; },
    .mean = [](In rate) { return 1 / rate; },
    .variance = [](In rate) { return square(1 / rate); },
    .entropy = [](In rate) { return 1 - log(rate); },
    .mean_log = [](In rate) { return -std::numbers::egamma - log(rate); },
    .kl =
        [](In rate, In other) {
          const Tensor log_ratio = log(other / rate);
          return expm1(log_ratio) - log_ratio;
        },
};

// For a rate of 1. Where the formula's terms cancel, it is the series in 1 / a.
Tensor gamma_entropy(In a) {
  const Tensor large = a > 500;
  const Tensor small = where(large, 1, a), r = 1 / where(large, a, 1);
  return where(large, 0.5 + log_sqrt_2pi - 0.5 * log(r) - r * (1.0 / 3 + r * (1.0 / 12 + r * (1.0 / 90 - r / 120))),
               small + lgamma(small) + (1 - small) * digamma(small));
}

constexpr auto gamma_kl = [](In a, In rate, In b, In other_rate) {
  return (a - b) * digamma(a) + (lgamma(b) - lgamma(a)) + b * log(rate / other_rate) + a * (other_rate - rate) / rate;
};

constexpr FamilyRecord gamma_record{
    .signature = {"Gamma", {{concentration_rule, rate_rule}}},
    .support = &domain::non_negative,
    .wide = true,
    .log_prob = [](In x, In a,
                   In rate) { return weighted(a - 1, guarded_log(x)) - rate * x + (a * log(rate) - lgamma(a)); },
    .sample = [](const Shape& shape, In a, In rate) { return bounded_exp(log_gamma_noise(shape, a) - log(rate)); },
    .mean = [](In a, In rate) { return a / rate; },
    .variance = [](In a, In rate) { return a / rate / rate; },
    .entropy = [](In a, In rate) { return gamma_entropy(a) - log(rate); },
    .mean_log = [](In a, In rate) { return digamma(a) - log(rate); },
    .kl = gamma_kl,
};

constexpr FamilyRecord inverse_gamma{
    .signature = {"InverseGamma", {{concentration_rule, rate_rule}}},
    .support = &domain::positive,
    .wide = true,
    .log_prob = [](In x, In a, In rate) { return (a * log(rate) - lgamma(a)) - (a + 1) * log(x) - rate / x; },
    .sample = [](const Shape& shape, In a, In rate) { return bounded_exp(log(rate) - log_gamma_noise(shape, a)); },
    .mean = [](In a, In rate) { return where(a > 1, rate / where(a > 1, a - 1, 1), infinity); },
    .variance =
        [](In a, In rate) {
          const Tensor b = where(a > 2, a, 3);
          return where(a > 2, square(rate / (b - 1)) / (b - 2), infinity);
        },
    .entropy = [](In a, In rate) { return gamma_entropy(a) - 2 * digamma(a) + log(rate); },
    .mean_log = [](In a, In rate) { return log(rate) - digamma(a); },
    .kl = gamma_kl,
};

Tensor log_beta(In a, In b) { return lgamma(a) + lgamma(b) - lgamma(a + b); }

constexpr FamilyRecord beta_record{
    .signature = {"Beta", {{{"concentration1", &domain::positive}, {"concentration0", &domain::positive}}}},
    .support = &domain::unit,
    .wide = true,
    .log_prob =
        [](In x, In a, In b) {
          return weighted(a - 1, guarded_log(x)) + weighted(b - 1, guarded_log_complement(x)) - log_beta(a, b);
        },
    .sample =
        [](const Shape& shape, In a, In b) {
          const Tensor first = log_gamma_noise(shape, a);
          return sigmoid(first - log_gamma_noise(shape, b));
        },
    .mean = [](In a, In b) { return a / (a + b); },
    .variance = [](In a, In b) { return a / (a + b) * (b / (a + b)) / (a + b + 1); },
    // Independent gammas are their sum, times the shares; that change of variables costs log(sum) for each but one.
    .entropy = [](In a, In b) { return gamma_entropy(a) + gamma_entropy(b) - gamma_entropy(a + b) - digamma(a + b); },
    .mean_log = [](In a, In b) { return digamma(a) - digamma(a + b); },
    .kl =
        [](In a, In b, In c, In d) {
          const Tensor total = digamma(a + b);
          return log_beta(c, d) - log_beta(a, b) + (a - c) * (digamma(a) - total) + (b - d) * (digamma(b) - total);
        },
};

Tensor log_beta(In a) { return sum(lgamma(a), -1) - lgamma(sum(a, -1)); }

constexpr FamilyRecord dirichlet{
    .signature = {"Dirichlet", {{{"concentration", &domain::positive, 1}}}},
    .support = &domain::unit,
    .event_ndim = 1,
    .wide = true,
    .log_prob =
        [](In x, In a) {
          const Tensor outside = sum_is_not_one(x);
          const Tensor inside = where(expand_dims(outside, -1), 1, x);
          // Large concentrations would magnify the rounding of the sum, so the value is that of x / sum(x). The
          // gradient stays that of the usual formula.
          const Tensor shares = inside / stop_gradient(sum(inside, -1, true));
          return where(outside, -infinity, sum(weighted(a - 1, guarded_log(shares)), -1) - log_beta(a));
        },
    .sample = [](const Shape& shape, In a) { return softmax(log_gamma_noise(shape, a)); },
    .mean = [](In a) { return a / sum(a, -1, true); },
    .variance =
        [](In a) {
          const Tensor total = sum(a, -1, true);
          return a / total * ((total - a) / total) / (total + 1);
        },
    .entropy =
        [](In a) {
          const Tensor total = sum(a, -1);
          return sum(gamma_entropy(a), -1) - gamma_entropy(total) - (a.shape()[-1] - 1) * digamma(total);
        },
    .kl = [](In a,
             In b) { return log_beta(b) - log_beta(a) + sum((a - b) * (digamma(a) - digamma(sum(a, -1, true))), -1); },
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
