// Adagrad, which divides each step by the root of the sum of all squared gradients so far.
#pragma once

#include "reel/optim/optimizer.h"

#pragma GCC visibility push(default)

namespace reel::optim {

struct AdagradOptions {
  double learning_rate = 1e-2;
  double lr_decay = 0;      ///< After `n` steps, the rate is divided by `1 + n * lr_decay`.
  double weight_decay = 0;  ///< This multiple of a parameter is added to its gradient.
  double initial_accumulator_value = 0;
  double eps = 1e-10;
};

/// PyTorch's Adagrad.
class Adagrad : public Optimizer {
 public:
  explicit Adagrad(std::vector<Variable> parameters, const AdagradOptions& options = {});
  explicit Adagrad(const std::vector<Group<AdagradOptions>>& groups);
  REEL_DETAIL_MISTAKEN_CONSTRUCTORS(Adagrad);

 private:
  void update(const Gradients& gradients, const Step& step) override;
  bool update_is_pure() const override { return true; }

  std::vector<AdagradOptions> options_;
  std::vector<Variable> sums_;
};

}  // namespace reel::optim

#pragma GCC visibility pop
