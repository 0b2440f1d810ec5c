#include "reel/prob/discrete.h"

#include "reel/core/fail.h"
#include "reel/core/inspection.h"
#include "reel/ops/cumulative.h"
#include "reel/ops/gather.h"
#include "reel/ops/internal/numbers.h"
#include "reel/ops/softmax.h"
#include "reel/ops/sorting.h"
#include "reel/prob/family_record.h"
#include "reel/prob/rejection.h"
#include "reel/prob/stirling.h"
#include "reel/prob/terms.h"

namespace reel::prob {
namespace {

using namespace detail;

// An impossible value is outside the support, and so has no gradient.
Tensor flat_where_impossible(In log_mass) { return where(log_mass == -infinity, -infinity, log_mass); }

// The elements at the positions `x` along the last axis of `table`. The other axes broadcast with those of `x`.
Tensor looked_up(Tensor table, In x) {
  Tensor positions = expand_dims(x.astype(DType::i64), -1);
  while (table.ndim() < positions.ndim()) table = expand_dims(table, 0);
  while (positions.ndim() < table.ndim()) positions = expand_dims(positions, 0);
  return squeeze(gather(table, positions, -1), -1);
}

// ByProbs and ByLogits are the two ways to give chances. `p` is the probability of success, `q` is that of failure, and
// `shares` are those of the categories. The overloads that take `zeros` are for a mass that contains the probability to
// the power `k`.
struct ByProbs {
  static constexpr Signature::Rule rule{"probs", &domain::unit};
  static Tensor p(In probs) { return probs; }
  static Tensor q(In probs) { return 1 - probs; }
  static Tensor log_p(In probs) { return guarded_log(probs); }
  static Tensor log_q(In probs) { return guarded_log_complement(probs); }
  static Tensor log_p(Zeros* zeros, In probs, In k) { return zeros->log(probs, k); }
  static Tensor log_q(Zeros* zeros, In probs, In k) { return zeros->log_complement(probs, k); }
  static Tensor logit(In probs) { return log_p(probs) - log_q(probs); }
  static Tensor log_chance_of(Zeros* zeros, In x, In probs) {
    const Tensor of_success = log_p(zeros, probs, x);
    return where(x == 1, of_success, log_q(zeros, probs, 1 - x));
  }

  static constexpr Signature categorical{"Categorical",
                                         {{{"probs", &domain::non_negative, 1}}},
                                         {"probs must not all be 0", [](In probs) { return any(probs > 0, -1); }}};
  static Tensor shares(In probs) { return probs / sum(probs, -1, true); }
  static Tensor log_shares(In probs) { return guarded_log(shares(probs)); }
  static Tensor log_share_of(Zeros* zeros, In x, In probs, In k) { return zeros->log(looked_up(shares(probs), x), k); }
};

struct ByLogits {
  static constexpr Signature::Rule rule{"logits", &domain::extended_real};
  static Tensor p(In logits) { return sigmoid(logits); }
  static Tensor q(In logits) { return sigmoid(-logits); }
  static Tensor log_p(In logits) { return log_sigmoid(logits); }
  static Tensor log_q(In logits) { return log_sigmoid(-logits); }
  static Tensor log_p(Zeros* zeros, In logits, In k) { return zeros->finite(log_p(logits), k); }
  static Tensor log_q(Zeros* zeros, In logits, In k) { return zeros->finite(log_q(logits), k); }
  static Tensor logit(In logits) { return logits; }
  static Tensor log_chance_of(Zeros* /*zeros*/, In x, In logits) {
    return flat_where_impossible(log_sigmoid(where(x == 1, logits, -logits)));
  }

  static constexpr Signature categorical{
      "Categorical", {{{"logits", &domain::log_weight, 1}}}, {"logits must not all be -inf", [](In logits) {
                                                                return any(logits > -infinity, -1);
                                                              }}};
  static Tensor shares(In logits) { return softmax(logits); }
  static Tensor log_shares(In logits) { return log_softmax(logits); }
  static Tensor log_share_of(Zeros* zeros, In x, In logits, In k) {
    return zeros->finite(looked_up(log_shares(logits), x), k);
  }
};

// -p log(p). Where p is 0, a logarithm that is finite but huge would overflow the gradient, just as -inf does.
Tensor entropy_term(In p, In log_p) { return p * (0 - where(p == 0, log_floor(p.dtype()), log_p)); }

// p log(p / q), with the same floor under the logarithms.
Tensor relative_term(In p, In log_p, In log_q) {
  const double floor = log_floor(p.dtype());
  const Tensor absent = p == 0, q_vanishes = log_q == -infinity;
  const Tensor floored = logical_or(q_vanishes, logical_and(absent, log_q < floor));
  const Tensor term = p * (where(absent, floor, log_p) - where(floored, floor, log_q));
  return where(logical_and(q_vanishes, log_p > -infinity), infinity, term);
}

constexpr auto bernoulli_kl = [](In p, In q, In log_p, In log_q, In, In, In other_log_p, In other_log_q) {
  // Near 1, a probability's slope is more precise when it is computed from the logarithm.
  const auto term = [](In chance, In own, In other) {
    return relative_term(where(chance == 0, chance, exp(own)), own, other);
  };
  return term(p, log_p, other_log_p) + term(q, log_q, other_log_q);
};

// The positions of `probs()` and `logits()` among the forms of Bernoulli and Binomial.
constexpr size_t probs_form = 0, logits_form = 5;

template <class By>
constexpr FamilyRecord bernoulli{
    .signature = {"Bernoulli", {{By::rule}}},
    .support = &domain::binary,
    .log_rest = [](Zeros* zeros, In x, In c) { return keeping_nan(x, By::log_chance_of(zeros, x, c)); },
    .sample =
        [](const Shape& shape, In c) {
          // The 24 bits of f32 would be too coarse for a rare event.
          return (random::uniform(shape, DType::f64, c.device()) < By::p(c.astype(DType::f64))).astype(c.dtype());
        },
    .mean = [](In c) { return By::p(c); },
    .variance = [](In c) { return By::p(c) * By::q(c); },
    .entropy = [](In c) { return entropy_term(By::p(c), By::log_p(c)) + entropy_term(By::q(c), By::log_q(c)); },
    .forms = {[](In c) { return By::p(c); },
              [](In c) { return By::q(c); },
              [](In c) { return By::log_p(c); },
              [](In c) { return By::log_q(c); },
              {},
              [](In c) { return By::logit(c); }},
    .kl = bernoulli_kl,
    .kl_forms = 4,
};

// The other distribution's probabilities add up to 1, as p and q do, so this term is 0 except for the rounding of the
// logarithms. A large count would magnify that rounding in the divergence. Adding this term cancels it.
Tensor rounding_in_kl(In p, In q, In log_p, In log_q, In other_log_p, In other_log_q) {
  const inspection::Unchecked unchecked;
  const Tensor s = other_log_p - log_p, t = other_log_q - log_q;
  return stop_gradient(where(maximum(abs(s), abs(t)) < 1, p * expm1(s) + q * expm1(t), 0));
}

constexpr auto binomial_kl = [](In p, In q, In log_p, In log_q, In n, In other_p, In other_q, In other_log_p,
                                In other_log_q, In other_n) {
  const Tensor same = n == other_n;
  verify("kl_divergence", same, "no closed form is known between Binomials whose total counts differ");
  const Tensor each = bernoulli_kl(p, q, log_p, log_q, other_p, other_q, other_log_p, other_log_q) +
                      rounding_in_kl(p, q, log_p, log_q, other_log_p, other_log_q);
  return where(same, n * where(n == 0, 0, each), not_a_number);
};

Tensor small_binomial_mass(In k, In j, In n, In log_p, In log_q) {
  return (lgamma(n + 1) - lgamma(j + 1) - lgamma(k + 1)) + k * log_p + j * log_q;
}

template <class By, auto LogMass>
constexpr auto binomial_log_rest = [](Zeros* zeros, In x, In n, In c) {
  const Tensor beyond = x > n, k = where(beyond, 0, x), j = n - k;
  const Tensor log_p = By::log_p(zeros, c, k), log_q = By::log_q(zeros, c, j);
  return where(beyond, -infinity, LogMass(k, j, n, log_p, log_q));
};

template <class By>
constexpr FamilyRecord binomial{
    .signature = {"Binomial", {{{"total_count", &domain::count}, By::rule}}},
    .support = &domain::count,
    .wide = true,
    .log_rest = binomial_log_rest<By, log_binomial_mass>,
    .small_log_rest = binomial_log_rest<By, small_binomial_mass>,
    .sizes = 1,
    .sample =
        [](const Shape& shape, In n, In c) {
          const Tensor p = By::p(c), q = By::q(c);
          const Tensor rarer = draw_binomial(shape, n, minimum(p, q));
          return where(p <= q, rarer, n - rarer);
        },
    .mean = [](In n, In c) { return n * By::p(c); },
    .variance = [](In n, In c) { return n * By::p(c) * By::q(c); },
    .forms = {[](In, In c) { return By::p(c); }, [](In, In c) { return By::q(c); },
              [](In, In c) { return By::log_p(c); }, [](In, In c) { return By::log_q(c); }, [](In n) { return n; },
              [](In, In c) { return By::logit(c); }},
    .kl = binomial_kl,
    .kl_forms = 5,
};

// Draws by searching the cumulative probabilities, which are not copied along the axes that only the sample has.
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
    .log_rest =
        [](Zeros* zeros, In x, In c) {
          const Tensor known = x < c.shape()[-1];
          const Tensor log_share = By::log_share_of(zeros, where(known, x, 0), c, known.astype(c.dtype()));
          return keeping_nan(x, where(known, log_share, -infinity));
        },
    .sample = [](const Shape& shape, In c) { return draw_category(shape, By::shares(c.astype(DType::f64))); },
    .mean = [](In c) { return sum(By::shares(c) * positions_of(c), -1); },
    .variance =
        [](In c) {
          const Tensor shares = By::shares(c), positions = positions_of(c);
          return sum(shares * square(positions - sum(shares * positions, -1, true)), -1);
        },
    .entropy = [](In c) { return sum(entropy_term(By::shares(c), By::log_shares(c)), -1); },
    .forms = {[](In c) { return By::log_shares(c); }, [](In c) { return By::shares(c); }},
    .form_ndim = 1,
    .kl = [](In log_p, In p, In log_q) { return sum(relative_term(p, log_p, log_q), -1); },
    .kl_forms = 2,
};

constexpr FamilyRecord poisson{
    .signature = {"Poisson", {{{"rate", &domain::non_negative}}}},
    .support = &domain::count,
    .wide = true,
    .log_rest = [](Zeros* zeros, In k,
                   In rate) { return log_gamma_density(zeros, rate, k + 1, scalar_tensor(1, k.dtype(), k.device())); },
    .small_log_rest = [](Zeros* zeros, In k, In rate) { return k * zeros->log(rate, k) - rate - lgamma(k + 1); },
    .sample = [](const Shape& shape, In rate) { return draw_poisson(shape, rate); },
    .mean = [](In rate) { return rate; },
    .variance = [](In rate) { return rate; },
    .kl = [](In rate, In other) { return deviance(rate, other); },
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
