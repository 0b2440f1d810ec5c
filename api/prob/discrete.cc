#include "reel/prob/discrete.h"

#include "reel/core/fail.h"
#include "reel/ops/cumulative.h"
#include "reel/ops/gather.h"
#include "reel/ops/softmax.h"
#include "reel/ops/sorting.h"
#include "reel/prob/count_samplers.h"
#include "reel/prob/family_record.h"
#include "reel/prob/terms.h"

namespace reel::prob {
namespace {

using namespace detail;

// Each way to give chances: `p` is that of success, `q` that of failure, and `shares` those of the categories.
struct ByProbs {
  static constexpr Signature::Rule rule{"probs", &domain::unit};
  static Tensor p(In probs) { return probs; }
  static Tensor q(In probs) { return 1 - probs; }
  static Tensor log_p(In probs) { return guarded_log(probs); }
  static Tensor log_q(In probs) { return guarded_log_complement(probs); }
  static Tensor logit(In probs) { return log_p(probs) - log_q(probs); }

  static constexpr Signature categorical{"Categorical",
                                         {{{"probs", &domain::non_negative, 1}}},
                                         {"probs must not all be 0", [](In probs) { return any(probs > 0, -1); }}};
  static Tensor shares(In probs) { return probs / sum(probs, -1, true); }
  static Tensor log_shares(In probs) { return guarded_log(shares(probs)); }
};

struct ByLogits {
  static constexpr Signature::Rule rule{"logits", &domain::extended_real};
  static Tensor p(In logits) { return sigmoid(logits); }
  static Tensor q(In logits) { return sigmoid(-logits); }
  static Tensor log_p(In logits) { return log_sigmoid(logits); }
  static Tensor log_q(In logits) { return log_sigmoid(-logits); }
  static Tensor logit(In logits) { return logits; }

  static constexpr Signature categorical{
      "Categorical", {{{"logits", &domain::log_weight, 1}}}, {"logits must not all be -inf", [](In logits) {
                                                                return any(logits > -infinity, -1);
                                                              }}};
  static Tensor shares(In logits) { return softmax(logits); }
  static Tensor log_shares(In logits) { return log_softmax(logits); }
};

// p log(p / q), from the logarithms.
Tensor relative_term(In log_p, In log_q) {
  const Tensor p_vanishes = log_p == -infinity, q_vanishes = log_q == -infinity;
  const Tensor term = exp(log_p) * (where(p_vanishes, 0, log_p) - where(q_vanishes, 0, log_q));
  return where(logical_and(q_vanishes, !p_vanishes), infinity, term);
}

constexpr auto bernoulli_kl = [](In log_p, In log_q, In other_log_p, In other_log_q) {
  return relative_term(log_p, other_log_p) + relative_term(log_q, other_log_q);
};

// An impossible value is outside the support, and so has no gradient.
Tensor flat_where_impossible(In log_mass) { return where(log_mass == -infinity, -infinity, log_mass); }

// Where Bernoulli's and Binomial's forms have what their accessors give.
constexpr size_t probs_form = 3, logits_form = 4;

template <class By>
constexpr FamilyRecord bernoulli{
    .signature = {"Bernoulli", {{By::rule}}},
    .support = &domain::binary,
    .log_prob = [](In x,
                   In c) { return keeping_nan(x, flat_where_impossible(where(x == 1, By::log_p(c), By::log_q(c)))); },
    .sample =
        [](const Shape& shape, In c) {
          // The 24 bits of f32 would be too coarse for a rare event.
          return (random::uniform(shape, DType::f64, c.device()) < By::p(c.astype(DType::f64))).astype(c.dtype());
        },
    .mean = [](In c) { return By::p(c); },
    .variance = [](In c) { return By::p(c) * By::q(c); },
    .entropy = [](In c) { return 0 - weighted(By::p(c), By::log_p(c)) - weighted(By::q(c), By::log_q(c)); },
    .forms = {[](In c) { return By::log_p(c); },
              [](In c) { return By::log_q(c); },
              {},
              [](In c) { return By::p(c); },
              [](In c) { return By::logit(c); }},
    .kl = bernoulli_kl,
    .kl_forms = 2,
};

constexpr auto binomial_kl = [](In n, In log_p, In log_q, In other_n, In other_log_p, In other_log_q) {
  const Tensor same = n == other_n;
  verify("kl_divergence", same, "no closed form is known between Binomials whose total counts differ");
  return where(same, n * where(n == 0, 0, bernoulli_kl(log_p, log_q, other_log_p, other_log_q)), not_a_number);
};

template <class By>
constexpr FamilyRecord binomial{
    .signature = {"Binomial", {{{"total_count", &domain::count}, By::rule}}},
    .support = &domain::count,
    .wide = true,
    .log_prob =
        [](In x, In n, In c) {
          const Tensor k = where(x > n, 0, x);
          const Tensor log_ways = lgamma(n + 1) - lgamma(n - k + 1) - lgamma(k + 1);
          const Tensor log_mass = log_ways + weighted(k, By::log_p(c)) + weighted(n - k, By::log_q(c));
          return where(logical_or(x > n, log_mass == -infinity), -infinity, log_mass);
        },
    .sample =
        [](const Shape& shape, In n, In c) {
          const Tensor p = By::p(c), q = By::q(c);
          const Tensor rarer = draw_binomial(shape, n, minimum(p, q));
          return where(p <= q, rarer, n - rarer);
        },
    .mean = [](In n, In c) { return n * By::p(c); },
    .variance = [](In n, In c) { return n * By::p(c) * By::q(c); },
    .forms = {[](In n) { return n; }, [](In, In c) { return By::log_p(c); }, [](In, In c) { return By::log_q(c); },
              [](In, In c) { return By::p(c); }, [](In, In c) { return By::logit(c); }},
    .kl = binomial_kl,
    .kl_forms = 3,
};

Tensor log_share_at(In x, In log_shares) {
  const Tensor known = x < log_shares.shape()[-1];
  Tensor table = log_shares, positions = expand_dims(where(known, x, 0).astype(DType::i64), -1);
  while (table.ndim() < positions.ndim()) table = expand_dims(table, 0);
  while (positions.ndim() < table.ndim()) positions = expand_dims(positions, 0);
  return keeping_nan(x, flat_where_impossible(where(known, squeeze(gather(table, positions, -1), -1), -infinity)));
}

// A search in the running totals, which are not repeated for the axes that only the sample has.
Tensor draw_category(const Shape& shape, In shares) {
  const int64_t added = shape.ndim() - (shares.ndim() - 1);
  const Shape batch(shape.begin() + added, shape.end());
  int64_t draws = 1, rows = 1;
  for (int64_t axis = 0; axis < shape.ndim(); ++axis) (axis < added ? draws : rows) *= shape[axis];

  const int64_t count = shares.shape()[-1];
  const Tensor totals = reshape(broadcast_to(cumsum(shares, -1), joined(batch, {count})), {rows, count});
  const Tensor numbers = uniform_noise({rows, draws}, totals) * totals[{ellipsis, Slice(count - 1, count)}];
  return reshape(transpose(searchsorted(totals, numbers, {.right = true})), shape);
}

Tensor positions_of(In shares) { return arange(shares.shape()[-1], shares.dtype(), shares.device()); }

template <class By>
constexpr FamilyRecord categorical{
    .signature = By::categorical,
    .support = &domain::count,
    .log_prob = [](In x, In c) { return log_share_at(x, By::log_shares(c)); },
    .sample = [](const Shape& shape, In c) { return draw_category(shape, By::shares(c.astype(DType::f64))); },
    .mean = [](In c) { return sum(By::shares(c) * positions_of(c), -1); },
    .variance =
        [](In c) {
          const Tensor shares = By::shares(c), positions = positions_of(c);
          return sum(shares * square(positions - sum(shares * positions, -1, true)), -1);
        },
    .entropy = [](In c) { return 0 - sum(weighted(By::shares(c), By::log_shares(c)), -1); },
    .forms = {[](In c) { return By::log_shares(c); }, [](In c) { return By::shares(c); }},
    .form_ndim = 1,
    .kl = [](In log_p, In log_q) { return sum(relative_term(log_p, log_q), -1); },
    .kl_forms = 1,
};

constexpr FamilyRecord poisson{
    .signature = {"Poisson", {{{"rate", &domain::non_negative}}}},
    .support = &domain::count,
    .wide = true,
    .log_prob = [](In k,
                   In rate) { return flat_where_impossible(weighted(k, guarded_log(rate)) - rate - lgamma(k + 1)); },
    .sample = [](const Shape& shape, In rate) { return draw_poisson(shape, rate); },
    .mean = [](In rate) { return rate; },
    .variance = [](In rate) { return rate; },
    .kl =
        [](In rate, In other) {
          const Tensor log_ratio = log(where(rate == 0, 1, rate) / where(other == 0, 1, other));
          return where(logical_and(other == 0, rate > 0), infinity, rate * log_ratio + (other - rate));
        },
};

bool by_probs(std::string_view caller, const Chances& chances) {
  if (chances.probs.given() == chances.logits.given()) fail("{}: give exactly one of probs and logits", caller);
  return chances.probs.given();
}

const Parameter& given(const Chances& chances) { return chances.probs.given() ? chances.probs : chances.logits; }

}  // namespace

Bernoulli::Bernoulli(const Chances& chances)
    : Family(by_probs("Bernoulli", chances) ? bernoulli<ByProbs> : bernoulli<ByLogits>, {given(chances)}) {}
Tensor Bernoulli::probs() const { return form(probs_form); }
Tensor Bernoulli::logits() const { return form(logits_form); }

Binomial::Binomial(Parameter total_count, const Chances& chances)
    : Family(by_probs("Binomial", chances) ? binomial<ByProbs> : binomial<ByLogits>,
             {std::move(total_count), given(chances)}) {}
Tensor Binomial::probs() const { return form(probs_form); }
Tensor Binomial::logits() const { return form(logits_form); }

Categorical::Categorical(const Chances& chances)
    : Family(by_probs("Categorical", chances) ? categorical<ByProbs> : categorical<ByLogits>, {given(chances)}) {}
Tensor Categorical::logits() const { return form(0); }
Tensor Categorical::probs() const { return form(1); }

Poisson::Poisson(Parameter rate) : Family(poisson, {std::move(rate)}) {}

}  // namespace reel::prob
