// The discrete distributions, with PyTorch's parameters. Values may have any dtype. Draws have no gradient, and the
// dtype of the parameters, but for Categorical's, which are i64.
#pragma once

#include "reel/prob/distribution.h"

#pragma GCC visibility push(default)

namespace reel::prob {

/// Chances, in exactly one form: `Bernoulli({.logits = x})`.
struct Chances {
  Parameter probs = {};
  Parameter logits = {};
};

/// Over 0 and 1. A probability may be 0 or 1, and a logit infinite.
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

/// Over the positions along the last axis of the chances, which it normalises. A probability may be 0, and a logit
/// -inf. The mean and the variance are those of the position.
class Categorical : public Family {
 public:
  explicit Categorical(const Chances& chances);
  int64_t num_categories() const { return parameters().length(); }

  /// Both are normalised.
  Tensor probs() const;
  Tensor logits() const;
};

/// The rate may be 0. Its entropy has no closed form.
class Poisson : public Family {
 public:
  explicit Poisson(Parameter rate);
  Tensor rate() const { return parameter(0); }
};

}  // namespace reel::prob

#pragma GCC visibility pop
