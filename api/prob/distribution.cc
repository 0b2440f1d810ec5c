#include "reel/prob/distribution.h"

#include <algorithm>

#include "reel/core/fail.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/real_functions.h"
#include "reel/prob/density.h"
#include "reel/prob/signature.h"

namespace reel::prob {

Tensor Distribution::sample(const Shape& sample_shape) const {
  return sample_to(detail::joined(sample_shape, batch_shape()));
}

Tensor Distribution::sample_to(const Shape& shape) const {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    fail("{}: cannot sample in the shape {}, which has a negative size", name(), shape);
  }
  if (!broadcasts_to(batch_shape(), shape)) {
    fail("{}: cannot sample in the shape {}, to which the batch shape {} does not broadcast", name(), shape,
         batch_shape());
  }
  return draw(shape);
}

Tensor Distribution::mean() const { fail("{}: the mean does not exist, or has no closed form", name()); }
Tensor Distribution::variance() const { fail("{}: the variance does not exist, or has no closed form", name()); }
Tensor Distribution::stddev() const { return sqrt(variance()); }

Tensor Distribution::entropy() const {
  fail("{}: the entropy has no closed form; estimate it by the mean of -log_prob over samples", name());
}

Bijector Distribution::bijector() const { fail("{}: no bijector is known that maps onto its support", name()); }

detail::Density Distribution::factored_density(const Operand& value) const { return {log_prob(value)}; }

detail::Density Distribution::factored_density_of(const Distribution& distribution, const Operand& value) {
  return distribution.factored_density(value);
}

void Distribution::check_shape(const Operand& value) const {
  const Shape shape = value.number() ? Shape{} : value.tensor().shape();
  const Shape event = event_shape();
  if (shape.ndim() < event.ndim() || !std::equal(event.begin(), event.end(), shape.end() - event.ndim())) {
    fail("{}: the value has the shape {}, but must end in the event shape {}", name(), shape, event);
  }
  if (!broadcast_shapes(detail::without_last(shape, event.ndim()), batch_shape())) {
    fail("{}: cannot broadcast a value of the shape {} with the batch shape {}", name(), shape, batch_shape());
  }
}

}  // namespace reel::prob
