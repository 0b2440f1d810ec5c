#include "reel/optim/adam.h"

#include <cmath>

#include "reel/ops/arithmetic.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/real_functions.h"
#include "reel/optim/terms.h"

namespace reel::optim {
namespace {

std::vector<Group<AdamOptions>> as_adam(const std::vector<Group<AdamWOptions>>& groups) {
  std::vector<Group<AdamOptions>> converted;
  converted.reserve(groups.size());
  for (const auto& [parameters, options] : groups) {
    const auto& [learning_rate, betas, eps, weight_decay, amsgrad] = options;
    converted.push_back({parameters, {learning_rate, betas, eps, weight_decay, amsgrad}});
  }
  return converted;
}

}  // namespace

Adam::Adam(std::vector<Variable> parameters, const AdamOptions& options)
    : Adam(one_group(std::move(parameters), options)) {}

Adam::Adam(const std::vector<Group<AdamOptions>>& groups) : Adam(groups, /*decoupled=*/false) {}

AdamW::AdamW(std::vector<Variable> parameters, const AdamWOptions& options)
    : AdamW(one_group(std::move(parameters), options)) {}

AdamW::AdamW(const std::vector<Group<AdamWOptions>>& groups) : Adam(as_adam(groups), /*decoupled=*/true) {}

Adam::Adam(const std::vector<Group<AdamOptions>>& groups, bool decoupled)
    : Optimizer(decoupled ? "AdamW" : "Adam", groups), decoupled_(decoupled), options_(options_of(groups)) {
  for (const AdamOptions& options : options_) {
    for (const double beta : options.betas) require_in_range("each of betas", beta, 0, 1);
    require_in_range("eps", options.eps, 0, INFINITY);
    require_in_range("weight_decay", options.weight_decay, 0, INFINITY);
  }
  first_moments_ = make_slots("exp_avg");
  second_moments_ = make_slots("exp_avg_sq");
  if (std::ranges::any_of(options_, &AdamOptions::amsgrad)) largest_second_moments_ = make_slots("max_exp_avg_sq");
}

void Adam::update(const Gradients& gradients, const Step& step) {
  const AdamOptions& options = options_[step.group];
  const auto [beta1, beta2] = options.betas;
  const Attrs attrs = AdamWAttrs{beta1, beta2, options.eps};
  const double coupled_decay = decoupled_ ? 0 : options.weight_decay;
  const Tensor decay = 1 - step.rate * (decoupled_ ? options.weight_decay : 0);
  // The bias corrections of all parameters are computed at once, so separate step counts cost no extra ops.
  const Tensor step_sizes = step.rate / (1 - pow(beta1, step.counts));
  const Tensor variance_scales = rsqrt(1 - pow(beta2, step.counts));

  for (const size_t i : step.positions) {
    const Variable &parameter = parameters()[i], &first = first_moments_[i], &second = second_moments_[i];
    const Tensor step_size = element(step_sizes, i), variance_scale = element(variance_scales, i);
    if (options.amsgrad) {
      const Variable& largest = largest_second_moments_[i];
      const Tensor gradient = with_weight_decay(gradients[i], parameter, coupled_decay);
      first.assign(beta1 * first + (1 - beta1) * gradient);
      second.assign(beta2 * second + (1 - beta2) * square(gradient));
      largest.assign(maximum(largest, second));
      Tensor change = step_size * first / (sqrt(largest) * variance_scale + options.eps);
      parameter.assign((parameter.value().astype(first.dtype()) * decay - std::move(change)).astype(parameter.dtype()));
    } else {
      const Tensor gradient =
          coupled_decay > 0 ? with_weight_decay(gradients[i], parameter, coupled_decay) : gradients[i];
      update_variables(prim::adamw_update, {parameter, first, second}, {&gradient, &decay, &step_size, &variance_scale},
                       attrs);
    }
  }
}

}  // namespace reel::optim
