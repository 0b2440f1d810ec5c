#include "reel/optim/rmsprop.h"

#include <cmath>

#include "reel/ops/arithmetic.h"
#include "reel/ops/real_functions.h"
#include "reel/optim/terms.h"

namespace reel::optim {

RMSprop::RMSprop(std::vector<Variable> parameters, const RMSpropOptions& options)
    : RMSprop(one_group(std::move(parameters), options)) {}

RMSprop::RMSprop(const std::vector<Group<RMSpropOptions>>& groups)
    : Optimizer("RMSprop", groups), options_(options_of(groups)), mean_squares_(make_slots("square_avg")) {
  for (const RMSpropOptions& options : options_) {
    require_in_range("alpha", options.alpha, 0, 1);
    require_in_range("eps", options.eps, 0, INFINITY);
    require_in_range("weight_decay", options.weight_decay, 0, INFINITY);
    require_in_range("momentum", options.momentum, 0, INFINITY);
    if (options.centered && means_.empty()) means_ = make_slots("grad_avg");
    if (options.momentum > 0 && velocities_.empty()) velocities_ = make_slots("momentum_buffer");
  }
}

void RMSprop::update(const Gradients& gradients, const Step& step) {
  const RMSpropOptions& options = options_[step.group];
  const auto blend = [&](const Variable& mean, Operand latest) {
    mean.assign(options.alpha * mean + (1 - options.alpha) * std::move(latest));
    return mean.value();
  };
  for (const size_t i : step.positions) {
    const Tensor gradient = with_weight_decay(gradients[i], parameters()[i], options.weight_decay);
    Tensor variance = blend(mean_squares_[i], square(gradient));
    // A steady gradient's variance can round to below 0.
    if (options.centered) variance = maximum(variance - square(blend(means_[i], gradient)), 0);
    Tensor direction = gradient / (sqrt(std::move(variance)) + options.eps);
    if (options.momentum > 0) {
      direction = options.momentum * velocities_[i] + std::move(direction);
      velocities_[i].assign(direction);
    }
    parameters()[i].assign_subtract(std::move(direction) * step.rate);
  }
}

}  // namespace reel::optim
