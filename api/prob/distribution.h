// The base class of all probability distributions, and the KL divergence.
#pragma once

#include <concepts>
#include <memory>
#include <string_view>
#include <utility>

#include "reel/ops/operand.h"
#include "reel/prob/bijector.h"
#include "reel/prob/parameter.h"

namespace reel::prob::detail {
struct Density;
struct FamilyRecord;
}  // namespace reel::prob::detail

#pragma GCC visibility push(default)

namespace reel::prob {

/// A batch of independent distributions, each over events of one shape. A method throws if its result has no closed
/// form.
class Distribution {
 public:
  virtual ~Distribution() = default;

  virtual std::string_view name() const = 0;
  virtual Shape batch_shape() const = 0;
  virtual Shape event_shape() const = 0;

  /// The log-density, or log-mass, of each event in `value`. The other axes of `value` broadcast with the batch.
  /// Outside the support the result is -inf, with a gradient of 0.
  virtual Tensor log_prob(const Operand& value) const = 0;

  /// Returns draws with the axes of `sample_shape`, then of the batch, then of the event. Continuous draws are
  /// differentiable with respect to the parameters, like PyTorch's `rsample`. For PyTorch's `sample`, add
  /// `stop_gradient`.
  Tensor sample(const Shape& sample_shape = {}) const;

  /// Returns independent draws with the axes of `shape`, then of the event. The batch shape must broadcast to `shape`.
  Tensor sample_to(const Shape& shape) const;

  /// The moments, which have the axes of the batch and then of the event.
  virtual Tensor mean() const;
  virtual Tensor variance() const;
  Tensor stddev() const;

  /// The entropy in nats, for each member of the batch.
  virtual Tensor entropy() const;

  /// The map from unconstrained numbers onto the support. It throws for a discrete distribution.
  virtual Bijector bijector() const;

 protected:
  Distribution() = default;
  Distribution(const Distribution&) = default;
  Distribution(Distribution&&) = default;
  Distribution& operator=(const Distribution&) = default;
  Distribution& operator=(Distribution&&) = default;

  /// Implements `sample_to`. The shape has already been checked.
  virtual Tensor draw(const Shape& shape) const = 0;

  /// Throws unless `log_prob` can take the value.
  void check_shape(const Operand& value) const;

  /// For the engine: `log_prob` in the form that a mixture needs, which keeps the slope of a density of 0.
  virtual detail::Density factored_density(const Operand& value) const;
  static detail::Density factored_density_of(const Distribution& distribution, const Operand& value);
};

/// KL(p || q) for each member of the two batches, which broadcast. docs/distributions.md lists the supported pairs.
Tensor kl_divergence(const Distribution& p, const Distribution& q);

/// Holds a distribution of any type, and can be copied like a value.
class AnyDistribution {
 public:
  template <std::derived_from<Distribution> D>
  AnyDistribution(D distribution) : held_(std::make_shared<const D>(std::move(distribution))) {}

  const Distribution& operator*() const { return *held_; }
  const Distribution* operator->() const { return held_.get(); }

 private:
  std::shared_ptr<const Distribution> held_;
};

/// A distribution that is given by formulas in its parameters, such as Normal.
class Family : public Distribution {
 public:
  ~Family() override = default;

  std::string_view name() const override;
  Shape batch_shape() const override { return parameters_.batch_shape(); }
  Shape event_shape() const override;
  Tensor log_prob(const Operand& value) const override;
  Tensor mean() const override;
  Tensor variance() const override;
  Tensor entropy() const override;
  Bijector bijector() const override;

 protected:
  Family(const detail::FamilyRecord& record, detail::Parameters::List parameters);
  Family(const Family&) = default;
  Family(Family&&) = default;
  Family& operator=(const Family&) = default;
  Family& operator=(Family&&) = default;

  Tensor draw(const Shape& shape) const override;
  detail::Density factored_density(const Operand& value) const override;

  /// Parameter `i` as a tensor, in the form in which it was given.
  Tensor parameter(size_t i) const;

  /// The parameters in the record's form `i`, such as logits as probabilities.
  Tensor form(size_t i) const;

  const detail::Parameters& parameters() const { return parameters_; }

 private:
  friend class Divergence;

  const detail::FamilyRecord* record_;
  detail::Parameters parameters_;
};

}  // namespace reel::prob

#pragma GCC visibility pop
