// The discrete distributions, with PyTorch's parameters. A value may have any dtype. Draws have no gradient. They have
// the dtype of the parameters, except that Categorical's draws are i64.
#pragma once

#include "reel/prob/distribution.h"

#pragma GCC visibility push(default)

namespace reel::prob {

/// Probabilities or logits. Give exactly one of the two: `Bernoulli({.logits = x})`.
struct Chances {
  Parameter probs = {};
  Parameter logits = {};
};

/// A distribution over 0 and 1. A probability may be 0 or 1, and a logit may be infinite.
class Bernoulli : public Family {
 public:
  explicit Bernoulli(const Chances& chances);
  Tensor probs() const;
  Tensor logits() const;
};

/// The sum of `total_count` Bernoulli draws. Its entropy has no closed form.
class Binomial : public Family {
 public:
  Binomial(Parameter total_count, const Chances& chances);
  Tensor total_count() const { return parameter(0); }
  Tensor probs() const;
  Tensor logits() const;
};

/// A distribution over the positions along the last axis of the chances, which need not be normalised. A probability
/// may be 0, and a logit may be -inf. The mean and the variance treat the position as a number.
class Categorical : public Family {
 public:
  explicit Categorical(const Chances& chances);
  int64_t num_categories() const { return parameters().length(); }

  /// The normalised probabilities, and their logarithms.
  Tensor probs() const;
  Tensor logits() const;
};

/// The Poisson distribution. The rate may be 0. The entropy has no closed form.
class Poisson : public Family {
 public:
  explicit Poisson(Parameter rate);
  Tensor rate() const { return parameter(0); }
};

}  // namespace reel::prob

#pragma GCC visibility pop
