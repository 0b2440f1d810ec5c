// Distributions that are built from other distributions.
#pragma once

#include "reel/prob/discrete.h"
#include "reel/prob/distribution.h"

#pragma GCC visibility push(default)

namespace reel::prob {

/// Makes the last axes of the batch part of the event, so that `log_prob` sums over them.
class Independent : public Distribution {
 public:
  Independent(AnyDistribution base, int64_t reinterpreted_batch_ndims);
  const Distribution& base_dist() const { return *base_; }
  int64_t reinterpreted_batch_ndims() const { return axes_; }

  std::string_view name() const override { return "Independent"; }
  Shape batch_shape() const override;
  Shape event_shape() const override;
  Tensor log_prob(const Operand& value) const override;
  Tensor mean() const override { return base_->mean(); }
  Tensor variance() const override { return base_->variance(); }
  Tensor entropy() const override;
  Bijector bijector() const override { return base_->bijector(); }

 private:
  Tensor draw(const Shape& shape) const override;
  detail::Density factored_density(const Operand& value) const override;
  Shape moved_axes() const;

  AnyDistribution base_;
  int64_t axes_;
};

/// A mixture. The last axis of the batch of `components` runs over the components, and `mixture` picks one of them for
/// each draw. Draws have no gradient, and the entropy has no closed form.
class MixtureSameFamily : public Distribution {
 public:
  MixtureSameFamily(Categorical mixture, AnyDistribution components);
  const Categorical& mixture_distribution() const { return mixture_; }
  const Distribution& component_distribution() const { return *components_; }

  std::string_view name() const override { return "MixtureSameFamily"; }
  Shape batch_shape() const override { return batch_shape_; }
  Shape event_shape() const override { return components_->event_shape(); }
  Tensor log_prob(const Operand& value) const override;
  Tensor mean() const override;
  Tensor variance() const override;

  /// The components' bijector. Throws if it differs between the components.
  Bijector bijector() const override;

 private:
  Tensor draw(const Shape& shape) const override;
  detail::Density factored_density(const Operand& value) const override;
  detail::Density weighted_components(const Operand& value) const;
  int64_t component_axis() const { return -1 - event_shape().ndim(); }
  Tensor average(const Tensor& of_components) const;

  Categorical mixture_;
  AnyDistribution components_;
  Shape batch_shape_;
};

/// The distribution of `transform.forward(x)`, for a continuous `x` from `base`. It has `log_prob` and draws, but no
/// moments and no entropy.
class TransformedDistribution : public Distribution {
 public:
  TransformedDistribution(AnyDistribution base, Bijector transform);
  const Distribution& base_dist() const { return *base_; }

  std::string_view name() const override { return "TransformedDistribution"; }
  Shape batch_shape() const override { return batch_shape_; }
  Shape event_shape() const override { return event_shape_; }
  Tensor log_prob(const Operand& value) const override;

  /// The transform. Throws unless the base distribution is unconstrained.
  Bijector bijector() const override;

 private:
  Tensor draw(const Shape& shape) const override;
  detail::Density factored_density(const Operand& value) const override;
  detail::Density density_at(const Operand& value, bool factored) const;

  AnyDistribution base_;
  Bijector transform_;
  Shape batch_shape_, event_shape_;
};

}  // namespace reel::prob

#pragma GCC visibility pop
