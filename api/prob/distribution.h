// What all probability distributions share.
#pragma once

#include <concepts>
#include <memory>
#include <string_view>
#include <utility>

#include "reel/ops/operand.h"
#include "reel/prob/bijector.h"
#include "reel/prob/parameter.h"

#pragma GCC visibility push(default)

namespace reel::prob {
namespace detail {
struct Density;
struct FamilyRecord;
}  // namespace detail

/// A batch of independent distributions, each over events of one shape. What has no closed form is an error.
class Distribution {
 public:
  virtual ~Distribution() = default;

  virtual std::string_view name() const = 0;
  virtual Shape batch_shape() const = 0;
  virtual Shape event_shape() const = 0;

  /// The logarithm of the density or the mass of each event in `value`, whose other axes broadcast with the batch.
  /// Outside the support it is -inf, with a gradient of 0.
  virtual Tensor log_prob(const Operand& value) const = 0;

  /// Draws, with the axes of `sample_shape`, the batch and the event. Continuous ones carry the gradients of the
  /// parameters, as those of PyTorch's `rsample` do; `stop_gradient` gives its `sample`.
  Tensor sample(const Shape& sample_shape = {}) const;

  /// The same with the axes of `shape`, to which the batch broadcasts, and of the event. All draws are independent.
  Tensor sample_to(const Shape& shape) const;

  /// These have the axes of the batch and the event.
  virtual Tensor mean() const;
  virtual Tensor variance() const;
  Tensor stddev() const;

  /// In nats, for each member of the batch.
  virtual Tensor entropy() const;

  /// The map from unconstrained numbers onto the support. A discrete distribution has none.
  virtual Bijector bijector() const;

 protected:
  Distribution() = default;
  Distribution(const Distribution&) = default;
  Distribution(Distribution&&) = default;
  Distribution& operator=(const Distribution&) = default;
  Distribution& operator=(Distribution&&) = default;

  /// `sample_to`, for a shape that has been checked.
  virtual Tensor draw(const Shape& shape) const = 0;

  /// Throws unless `log_prob` can take the value.
  void check_shape(const Operand& value) const;

  /// For the engine: `log_prob` in the form that a mixture needs, which keeps the slope of a density of 0.
  virtual detail::Density factored_density(const Operand& value) const;
  static detail::Density factored_density_of(const Distribution& distribution, const Operand& value);
};

/// KL(p || q), for each member of the two batches, which broadcast. docs/distributions.md lists the pairs
/// for which it is known.
Tensor kl_divergence(const Distribution& p, const Distribution& q);

/// A distribution of any type, as a value.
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

  /// Parameter `i` as it was given, as a tensor; and one of the record's other forms of the parameters.
  Tensor parameter(size_t i) const;
  Tensor form(size_t i) const;

  const detail::Parameters& parameters() const { return parameters_; }

 private:
  friend class Divergence;

  const detail::FamilyRecord* record_;
  detail::Parameters parameters_;
};

}  // namespace reel::prob

#pragma GCC visibility pop
