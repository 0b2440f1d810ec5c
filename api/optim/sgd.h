// Stochastic gradient descent, with optional momentum.
#pragma once

#include "reel/optim/optimizer.h"

#pragma GCC visibility push(default)

namespace reel::optim {

struct SGDOptions {
  double learning_rate = 1e-3;
  double momentum = 0;
  double dampening = 0;     ///< The share of a gradient that is kept out of the momentum, from the second step on.
  double weight_decay = 0;  ///< This multiple of a parameter is added to its gradient.
  bool nesterov = false;
};

/// PyTorch's SGD.
class SGD : public Optimizer {
 public:
  explicit SGD(std::vector<Variable> parameters, const SGDOptions& options = {});
  explicit SGD(const std::vector<Group<SGDOptions>>& groups);
  REEL_DETAIL_MISTAKEN_CONSTRUCTORS(SGD);

 private:
  void update(const Gradients& gradients, const Step& step) override;
  bool update_is_pure() const override { return true; }

  std::vector<SGDOptions> options_;
  std::vector<Variable> velocities_;
};

}  // namespace reel::optim

#pragma GCC visibility pop
