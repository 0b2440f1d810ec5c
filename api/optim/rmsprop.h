// RMSprop, which divides each step by a running root mean square of the gradients.
#pragma once

#include "reel/optim/optimizer.h"

#pragma GCC visibility push(default)

namespace reel::optim {

struct RMSpropOptions {
  double learning_rate = 1e-2;
  double alpha = 0.99;  ///< The decay of the running means.
  double eps = 1e-8;
  double weight_decay = 0;  ///< This multiple of a parameter is added to its gradient.
  double momentum = 0;
  bool centered = false;  ///< Whether to divide by the gradients' standard deviation instead.
};

/// PyTorch's RMSprop.
class RMSprop : public Optimizer {
 public:
  explicit RMSprop(std::vector<Variable> parameters, const RMSpropOptions& options = {});
  explicit RMSprop(const std::vector<Group<RMSpropOptions>>& groups);
  REEL_DETAIL_MISTAKEN_CONSTRUCTORS(RMSprop);

 private:
  void update(const Gradients& gradients, const Step& step) override;
  bool update_is_pure() const override { return true; }

  std::vector<RMSpropOptions> options_;
  std::vector<Variable> mean_squares_;
  std::vector<Variable> means_;
  std::vector<Variable> velocities_;
};

}  // namespace reel::optim

#pragma GCC visibility pop
