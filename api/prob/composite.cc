#include "reel/prob/composite.h"

#include "reel/core/fail.h"
#include "reel/core/inspection.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/gather.h"
#include "reel/ops/internal/checks.h"
#include "reel/prob/density.h"
#include "reel/prob/terms.h"

namespace reel::prob {

using namespace detail;

namespace {

Shape last_axes(const Shape& shape, int64_t count) { return Shape(shape.end() - count, shape.end()); }

// If one element is outside the support, so is the whole event, and its other elements get no gradient either.
Tensor joint_log_density(In each, int64_t axes) {
  const Tensor outside = with_last_axes(sum_last_axes(each == -infinity, axes) > 0, axes);
  const Tensor total = sum_last_axes(where(logical_and(outside, each == infinity), 0, each), axes);
  return where(total == -infinity, -infinity, total);
}

}  // namespace

Independent::Independent(AnyDistribution base, int64_t reinterpreted_batch_ndims)
    : base_(std::move(base)), axes_(reinterpreted_batch_ndims) {
  if (axes_ < 0 || axes_ > base_->batch_shape().ndim()) {
    fail("Independent: cannot take {} axes from the batch shape {} of {}", axes_, base_->batch_shape(), base_->name());
  }
}

Shape Independent::moved_axes() const { return last_axes(base_->batch_shape(), axes_); }
Shape Independent::batch_shape() const { return without_last(base_->batch_shape(), axes_); }
Shape Independent::event_shape() const { return joined(moved_axes(), base_->event_shape()); }
Tensor Independent::entropy() const { return sum_last_axes(base_->entropy(), axes_); }
Tensor Independent::draw(const Shape& shape) const { return base_->sample_to(joined(shape, moved_axes())); }

Tensor Independent::log_prob(const Operand& value) const {
  check_shape(value);
  return joint_log_density(base_->log_prob(value), axes_);
}

Density Independent::factored_density(const Operand& value) const {
  check_shape(value);
  const Density each = factored_density_of(*base_, value);
  return {joint_log_density(each.log, axes_), product_of_factors(each.factor, axes_)};
}

MixtureSameFamily::MixtureSameFamily(Categorical mixture, AnyDistribution components)
    : mixture_(std::move(mixture)), components_(std::move(components)) {
  const Shape all = components_->batch_shape();
  if (all.ndim() == 0 || all[-1] != mixture_.num_categories()) {
    fail("MixtureSameFamily: there are {} weights, so the components' batch shape must end in that, but it is {}",
         mixture_.num_categories(), all);
  }
  const std::optional<Shape> batch = broadcast_shapes(mixture_.batch_shape(), without_last(all, 1));
  if (!batch) {
    fail("MixtureSameFamily: cannot broadcast the weights' batch shape {} with the components' {}",
         mixture_.batch_shape(), without_last(all, 1));
  }
  batch_shape_ = *batch;
}

Density MixtureSameFamily::weighted_components(const Operand& value) const {
  check_shape(value);
  const Density each = value.number()
                           ? factored_density_of(*components_, value)
                           : factored_density_of(*components_, expand_dims(value.tensor(), component_axis()));
  const Tensor logits = mixture_.logits();
  if (domain::real.is_known_to_contain(logits)) return {each.log + logits, each.factor};
  const Tensor unused = logits == -infinity;
  return {each.log + where(unused, 0, logits), product_of_factors(each.factor, where(unused, mixture_.probs(), 1))};
}

Tensor MixtureSameFamily::log_prob(const Operand& value) const {
  const Density total = sum_of_densities(weighted_components(value), /*nested=*/false);
  return where(total.factor == 0, -infinity, total.log);
}

Density MixtureSameFamily::factored_density(const Operand& value) const {
  return sum_of_densities(weighted_components(value), /*nested=*/true);
}

Tensor MixtureSameFamily::average(const Tensor& of_components) const {
  // A component that is never picked may have an infinite moment.
  const Tensor weights = with_last_axes(mixture_.probs(), event_shape().ndim());
  return sum(weights * where(logical_and(weights == 0, !isfinite(of_components)), 0, of_components), component_axis());
}

Tensor MixtureSameFamily::mean() const {
  const inspection::Unchecked unchecked;
  return average(components_->mean());
}

Tensor MixtureSameFamily::variance() const {
  const inspection::Unchecked unchecked;
  // An infinite mean comes with an infinite variance, which then decides the result.
  const Tensor given = components_->mean();
  const Tensor means = where(isinf(given), 0, given);
  return average(components_->variance() + square(means - expand_dims(average(means), component_axis())));
}

Bijector MixtureSameFamily::bijector() const {
  Bijector shared = components_->bijector();
  const bool varies = shared.event_ndim() == 0 && shared.forward_shape({}).ndim() > 0;
  return varies ? Distribution::bijector() : shared;
}

Tensor MixtureSameFamily::draw(const Shape& shape) const {
  const int64_t count = mixture_.num_categories(), event_ndim = event_shape().ndim();
  const Tensor picks = with_last_axes(mixture_.sample_to(shape), 1 + event_ndim);
  const Tensor all = stop_gradient(components_->sample_to(joined(shape, {count})));
  // With invalid weights, the pick is `count`.
  const Tensor chosen = gather(all, minimum(picks, count - 1), component_axis());
  const Scalar invalid = is_floating(all.dtype()) ? Scalar(not_a_number) : Scalar(max_integer(all.dtype()));
  return squeeze(where(picks < count, chosen, invalid), component_axis());
}

TransformedDistribution::TransformedDistribution(AnyDistribution base, Bijector transform)
    : base_(std::move(base)), transform_(std::move(transform)) {
  const Shape event = base_->event_shape();
  if (event.ndim() < transform_.event_ndim()) {
    fail("TransformedDistribution: {} maps vectors, but the events of {} are numbers; wrap it in Independent",
         transform_.name(), base_->name());
  }
  const Shape whole = transform_.forward_shape(joined(base_->batch_shape(), event));
  batch_shape_ = without_last(whole, event.ndim());
  event_shape_ = last_axes(whole, event.ndim());
  if (transform_.event_ndim() == 0 && event_shape_ != event) {
    fail("TransformedDistribution: the parameters of {} would widen the event shape {} to {}", transform_.name(), event,
         event_shape_);
  }
}

Tensor TransformedDistribution::log_prob(const Operand& value) const { return density_at(value, false).log; }
Density TransformedDistribution::factored_density(const Operand& value) const { return density_at(value, true); }

Density TransformedDistribution::density_at(const Operand& value, bool factored) const {
  check_shape(value);
  if (value.number()) {
    const Placement place = transform_.parameters_.placed(Placement(base_->log_prob(0)));
    return density_at(as_tensor(value, place.dtype(), place.device()), factored);
  }
  const int64_t own_axes = transform_.event_ndim(), other_axes = event_shape_.ndim() - own_axes;
  const Tensor missed = transform_.misses(value);
  const Placement place = transform_.parameters_.placed(Placement(value));
  const Shape unconstrained = last_axes(base_->event_shape(), own_axes);
  const Tensor inside = transform_.forward(zeros(unconstrained, place.dtype(), place.device()));
  const Tensor x = transform_.inverse(where(with_last_axes(missed, own_axes), inside, value));
  const Density of_base = factored ? factored_density_of(*base_, x) : Density{base_->log_prob(x)};
  const Tensor density = of_base.log - sum_last_axes(transform_.log_det_jacobian(x), other_axes);
  const Tensor outside = logical_or(sum_last_axes(missed, other_axes), density == -infinity);
  return {where(logical_and(outside, !isnan(density)), -infinity, density), of_base.factor};
}

Bijector TransformedDistribution::bijector() const {
  return base_->bijector().name() == Bijector::identity().name() ? transform_ : Distribution::bijector();
}

Tensor TransformedDistribution::draw(const Shape& shape) const { return transform_.forward(base_->sample_to(shape)); }

}  // namespace reel::prob
