// Normal, Cauchy and StudentT, the distributions that are made from them, and Uniform.

#include "reel/ops/trigonometry.h"
#include "reel/prob/continuous.h"
#include "reel/prob/family_record.h"
#include "reel/prob/rejection.h"
#include "reel/prob/terms.h"

namespace reel::prob {
namespace {

using namespace detail;

constexpr Signature::Rule loc_rule{"loc", &domain::real}, scale_rule{"scale", &domain::positive};

Tensor normal_log_prob(In distance, In scale) {
  const Tensor z = distance / scale;
  return -0.5 * z * z - (log(scale) + log_sqrt_2pi);
}

Tensor normal_entropy(In scale) { return log(scale) + (0.5 + log_sqrt_2pi); }

Tensor spread_divergence(In scale, In other) {
  const Tensor log_ratio = log(scale / other);
  return 0.5 * expm1(2 * log_ratio) - log_ratio;
}

constexpr auto normal_kl = [](In loc, In scale, In other_loc, In other_scale) {
  return spread_divergence(scale, other_scale) + 0.5 * square((loc - other_loc) / other_scale);
};

constexpr FamilyRecord normal{
    .signature = {"Normal", {{loc_rule, scale_rule}}},
    .log_prob = [](In x, In loc, In scale) { return normal_log_prob(x - loc, scale); },
    .sample = [](const Shape& shape, In loc, In scale) { return loc + scale * normal_noise(shape, loc); },
    .mean = [](In loc) { return loc; },
    .variance = [](In, In scale) { return square(scale); },
    .entropy = [](In, In scale) { return normal_entropy(scale); },
    .kl = normal_kl,
};

constexpr FamilyRecord log_normal{
    .signature = {"LogNormal", {{loc_rule, scale_rule}}},
    .support = &domain::positive,
    .wide = true,
    .log_prob =
        [](In x, In loc, In scale) {
          const Tensor logarithm = log(x);
          return normal_log_prob(logarithm - loc, scale) - logarithm;
        },
    .sample = [](const Shape& shape, In loc, In scale) { return bounded_exp(loc + scale * normal_noise(shape, loc)); },
    .mean = [](In loc, In scale) { return exp(loc + 0.5 * square(scale)); },
    .variance = [](In loc, In scale) { return -expm1(-square(scale)) * exp(2 * (loc + square(scale))); },
    .entropy = [](In loc, In scale) { return normal_entropy(scale) + loc; },
    .mean_log = [](In loc) { return loc; },
    .jensen_gap = [](In, In scale) { return 0.5 * square(scale); },
    .kl = normal_kl,
};

constexpr FamilyRecord half_normal{
    .signature = {"HalfNormal", {{scale_rule}}},
    .support = &domain::non_negative,
    .log_prob = [](In x, In scale) { return normal_log_prob(x, scale) + log_2; },
    .sample = [](const Shape& shape, In scale) { return scale * abs(normal_noise(shape, scale)); },
    .mean = [](In scale) { return scale * (std::numbers::sqrt2 * std::numbers::inv_sqrtpi); },
    .variance = [](In scale) { return square(scale) * (1 - 2 / pi); },
    .entropy = [](In scale) { return normal_entropy(scale) - log_2; },
    .mean_log = [](In scale) { return log(scale) - (std::numbers::egamma + log_2) / 2; },
    .jensen_gap = [](In scale) { return full_like(scale, log_2 + (std::numbers::egamma - log_pi) / 2); },
    .kl = [](In scale, In other) { return spread_divergence(scale, other); },
};

// scale / (scale^2 + distance^2), in which no square or quotient can overflow.
Tensor cauchy_log_prob(In distance, In scale, double log_constant) {
  return (log(scale) + log_constant) - 2 * log(hypot(distance, scale));
}

// Drawn in f64, since the few angles of f32 near a pole would leave wide gaps in the tails.
Tensor cauchy_noise(const Shape& shape, In like) {
  return tan(pi * (random::uniform(shape, DType::f64, like.device()) - 0.5)).astype(like.dtype());
}

constexpr FamilyRecord cauchy{
    .signature = {"Cauchy", {{loc_rule, scale_rule}}},
    .log_prob = [](In x, In loc, In scale) { return cauchy_log_prob(x - loc, scale, -log_pi); },
    .sample = [](const Shape& shape, In loc, In scale) { return loc + scale * cauchy_noise(shape, loc); },
    .entropy = [](In, In scale) { return log(scale) + (2 * log_2 + log_pi); },
    .kl =
        [](In loc, In scale, In other_loc, In other_scale) {
          return log1p((square(scale - other_scale) + square(loc - other_loc)) / (4 * scale * other_scale));
        },
};

constexpr FamilyRecord half_cauchy{
    .signature = {"HalfCauchy", {{scale_rule}}},
    .support = &domain::non_negative,
    .log_prob = [](In x, In scale) { return cauchy_log_prob(x, scale, log_2 - log_pi); },
    .sample = [](const Shape& shape, In scale) { return scale * abs(cauchy_noise(shape, scale)); },
    .mean = [](In scale) { return scale + infinity; },
    .variance = [](In scale) { return scale + infinity; },
    .entropy = [](In scale) { return log(scale) + (log_2 + log_pi); },
    .kl = [](In scale, In other) { return log1p(square(scale - other) / (4 * scale * other)); },
};

// Above this value, the terms of the next two functions cancel, and their series in 1 / a are exact to rounding.
constexpr double large_half_df = 50;

// lgamma(a + 1/2) - lgamma(a) - log(a) / 2
Tensor log_gamma_step(In a) {
  const Tensor large = a > large_half_df;
  const Tensor small = where(large, 1, a), r = 1 / where(large, a, 1), r2 = square(r);
  return where(large, r * (-1.0 / 8 + r2 * (1.0 / 192 + r2 * (-1.0 / 640 + r2 * (17.0 / 14336)))),
               lgamma(small + 0.5) - lgamma(small) - 0.5 * log(small));
}

// digamma(a + 1/2) - digamma(a)
Tensor digamma_step(In a) {
  const Tensor large = a > large_half_df;
  const Tensor small = where(large, 1, a), r = 1 / where(large, a, 1), r2 = square(r);
  return where(large, 0.5 * r + r2 * (1.0 / 8 + r2 * (-1.0 / 64 + r2 * (1.0 / 128 - r2 * (17.0 / 2048)))),
               digamma(small + 0.5) - digamma(small));
}

Tensor student_log_peak(In df, In scale) { return log_gamma_step(0.5 * df) - log_sqrt_2pi - log(scale); }

constexpr FamilyRecord student_t{
    .signature = {"StudentT", {{{"df", &domain::positive}, loc_rule, scale_rule}}},
    .wide = true,
    .log_prob =
        [](In x, In df, In loc, In scale) {
          return student_log_peak(df, scale) - 0.5 * (df + 1) * log1p_square((x - loc) / (scale * sqrt(df)));
        },
    .sample =
        [](const Shape& shape, In df, In loc, In scale) {
          const Tensor log_precision = log_gamma_noise(shape, 0.5 * df) - log(0.5 * df);
          return loc + bounded_exp(log(scale) - 0.5 * log_precision) * normal_noise(shape, loc);
        },
    .mean = [](In df, In loc) { return where(df > 1, loc, not_a_number); },
    .variance =
        [](In df, In, In scale) {
          const Tensor finite = square(scale) * df / where(df > 2, df - 2, 1);
          return where(df > 1, where(df > 2, finite, infinity), not_a_number);
        },
    .entropy = [](In df, In,
                  In scale) { return 0.5 * (df + 1) * digamma_step(0.5 * df) - student_log_peak(df, scale); },
};

constexpr FamilyRecord uniform{
    .signature = {"Uniform", {{{"low", &domain::real}, {"high", &domain::real}}}, low_below_high},
    .log_prob =
        [](In x, In low, In high) {
          return keeping_nan(x, where(logical_or(x < low, high < x), -infinity, -log(high - low)));
        },
    .sample =
        [](const Shape& shape, In low, In high) {
          const Tensor x = low + (high - low) * uniform_noise(shape, low);
          return where(x < high, x, low);
        },
    .mean = [](In low, In high) { return 0.5 * low + 0.5 * high; },
    .variance = [](In low, In high) { return square(high - low) / 12; },
    .entropy = [](In low, In high) { return log(high - low); },
    .kl =
        [](In low, In high, In other_low, In other_high) {
          const Tensor covered = logical_and(other_low <= low, high <= other_high);
          return where(covered, log((other_high - other_low) / (high - low)), infinity);
        },
};

}  // namespace

Normal::Normal(Parameter loc, Parameter scale) : Family(normal, {std::move(loc), std::move(scale)}) {}
LogNormal::LogNormal(Parameter loc, Parameter scale) : Family(log_normal, {std::move(loc), std::move(scale)}) {}
HalfNormal::HalfNormal(Parameter scale) : Family(half_normal, {std::move(scale)}) {}
Cauchy::Cauchy(Parameter loc, Parameter scale) : Family(cauchy, {std::move(loc), std::move(scale)}) {}
HalfCauchy::HalfCauchy(Parameter scale) : Family(half_cauchy, {std::move(scale)}) {}

StudentT::StudentT(Parameter df, Parameter loc, Parameter scale)
    : Family(student_t, {std::move(df), std::move(loc), std::move(scale)}) {}

Uniform::Uniform(Parameter low, Parameter high) : Family(uniform, {std::move(low), std::move(high)}) {}
Bijector Uniform::bijector() const { return Bijector::interval(parameters()[0], parameters()[1]); }

}  // namespace reel::prob
