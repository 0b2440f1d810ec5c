#include "reel/optim/adagrad.h"

#include <cmath>

#include "reel/ops/arithmetic.h"
#include "reel/ops/real_functions.h"
#include "reel/optim/terms.h"

namespace reel::optim {

Adagrad::Adagrad(std::vector<Variable> parameters, const AdagradOptions& options)
    : Adagrad(one_group(std::move(parameters), options)) {}

Adagrad::Adagrad(const std::vector<Group<AdagradOptions>>& groups)
    : Optimizer("Adagrad", groups), options_(options_of(groups)), sums_(make_slots("sum")) {
  auto sum = sums_.begin();
  for (const auto& [members, options] : groups) {
    require_in_range("lr_decay", options.lr_decay, 0, INFINITY);
    require_in_range("weight_decay", options.weight_decay, 0, INFINITY);
    require_in_range("initial_accumulator_value", options.initial_accumulator_value, 0, INFINITY);
    require_in_range("eps", options.eps, 0, INFINITY);
    for (size_t i = 0; i < members.size(); ++i) (sum++)->assign_add(options.initial_accumulator_value);
  }
}

void Adagrad::update(const Gradients& gradients, const Step& step) {
  const AdagradOptions& options = options_[step.group];
  const Tensor rates = step.rate / (1 + (step.counts - 1) * options.lr_decay);
  for (const size_t i : step.positions) {
    const Tensor gradient = with_weight_decay(gradients[i], parameters()[i], options.weight_decay);
    sums_[i].assign_add(square(gradient));
    parameters()[i].assign_subtract(gradient / (sqrt(sums_[i]) + options.eps) * element(rates, i));
  }
}

}  // namespace reel::optim
