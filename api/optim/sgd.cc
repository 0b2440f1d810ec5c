#include "reel/optim/sgd.h"

#include <cmath>

#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/optim/terms.h"

namespace reel::optim {

SGD::SGD(std::vector<Variable> parameters, const SGDOptions& options)
    : SGD(one_group(std::move(parameters), options)) {}

SGD::SGD(const std::vector<Group<SGDOptions>>& groups) : Optimizer("SGD", groups), options_(options_of(groups)) {
  for (const SGDOptions& options : options_) {
    require_in_range("momentum", options.momentum, 0, INFINITY);
    require_in_range("dampening", options.dampening, 0, INFINITY);
    require_in_range("weight_decay", options.weight_decay, 0, INFINITY);
    if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
      fail("SGD: nesterov needs a momentum above 0, and no dampening");
    }
    if (options.momentum > 0 && velocities_.empty()) velocities_ = make_slots("momentum_buffer");
  }
}

void SGD::update(const Gradients& gradients, const Step& step) {
  const SGDOptions& options = options_[step.group];
  for (const size_t i : step.positions) {
    const Variable& parameter = parameters()[i];
    Tensor direction = with_weight_decay(gradients[i], parameter, options.weight_decay);
    if (options.momentum > 0) {
      const Variable& velocity = velocities_[i];
      if (options.dampening > 0) {
        direction = where(element(step.counts, i) == 1, direction, (1 - options.dampening) * direction);
      }
      velocity.assign(options.momentum * velocity + direction);
      direction = options.nesterov ? options.momentum * velocity + direction : velocity.value();
    }
    parameter.assign_subtract(std::move(direction) * step.rate);
  }
}

}  // namespace reel::optim
