// Langevin dynamics: steps with so much noise that the parameters wander over a posterior instead of settling.
#pragma once

#include "reel/optim/optimizer.h"

#pragma GCC visibility push(default)

namespace reel::optim {

struct SGLDOptions {
  double learning_rate = 1e-3;  ///< The variance of a step's noise, before the preconditioner and the temperature.
  int64_t data_size = 1;        ///< The loss times this estimates the negative log-posterior.
  int64_t burn_in = 0;          ///< So many first steps have no noise, and only descend.
  double temperature = 1;       ///< The density that is sampled is the posterior to the power of 1 / temperature.
  bool precondition = true;     ///< Whether to divide by a running root mean square of the gradients.
  double preconditioner_decay = 0.99;  ///< The share of the running mean, which starts at 1, that a step keeps.
  double eps = 1e-5;                   ///< It is added to the root.
};

/// Preconditioned stochastic-gradient Langevin dynamics (Li, Chen, Carlson and Carin, 2016). The loss is
/// `-(mean(log_likelihoods) + log_prior / data_size)` on a batch. As there, the term in the preconditioner's own
/// derivative is left out; that bias shrinks as the decay nears 1.
class SGLD : public Optimizer {
 public:
  explicit SGLD(std::vector<Variable> parameters, const SGLDOptions& options = {});
  explicit SGLD(const std::vector<Group<SGLDOptions>>& groups);

 private:
  void update(const Gradients& gradients, const Step& step) override;
  bool update_is_pure() const override { return true; }

  std::vector<SGLDOptions> options_;
  std::vector<Variable> mean_squares_;
};

}  // namespace reel::optim

#pragma GCC visibility pop
