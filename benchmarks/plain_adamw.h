// AdamW as a user would write it, to show what is left of the speed without the library's fused update.
#pragma once

#include <reel/reel.h>

#include <utility>
#include <vector>

namespace reel::bench {

/// Computes what optim::AdamW does with its default options. Eager code runs it op by op.
class PlainAdamW : public optim::Optimizer {
 public:
  explicit PlainAdamW(std::vector<Variable> parameters) : Optimizer("PlainAdamW", std::move(parameters), 1e-3) {}

 private:
  static constexpr double beta1 = 0.9, beta2 = 0.999, eps = 1e-8, weight_decay = 1e-2;

  void update(const optim::Gradients& gradients, const Step& step) override {
    for (const size_t i : step.positions) {
      const Tensor count = step.counts[i];
      means_[i].assign(beta1 * means_[i] + (1 - beta1) * gradients[i]);
      variances_[i].assign(beta2 * variances_[i] + (1 - beta2) * square(gradients[i]));
      const Variable& parameter = parameters()[i];
      parameter.assign(parameter * (1 - step.rate * weight_decay) -
                       step.rate / (1 - pow(beta1, count)) * means_[i] /
                           (sqrt(variances_[i] / (1 - pow(beta2, count))) + eps));
    }
  }

  std::vector<Variable> means_ = make_slots("exp_avg"), variances_ = make_slots("exp_avg_sq");
};

}  // namespace reel::bench
