// Stochastic-gradient Langevin dynamics, which adds noise to each step so that the parameters sample a posterior.
#pragma once

#include "reel/optim/optimizer.h"

#pragma GCC visibility push(default)

namespace reel::optim {

struct SGLDOptions {
  double learning_rate = 1e-3;  ///< The variance of a step's noise, before the preconditioner and the temperature.
  int64_t data_size = 1;        ///< The number of examples. The loss times this estimates the negative log-posterior.
  int64_t burn_in = 0;          ///< The number of initial steps that add no noise.
  double temperature = 1;       ///< The density that is sampled is the posterior to the power of 1 / temperature.
  bool precondition = true;     ///< Whether to divide by a running root mean square of the gradients.
  double preconditioner_decay = 0.99;  ///< The decay of the running mean square, which starts at 1.
  double eps = 1e-5;                   ///< Added to the root mean square.
};

/// Preconditioned stochastic-gradient Langevin dynamics (Li, Chen, Carlson and Carin, 2016). The loss is
/// `-(mean(log_likelihoods) + log_prior / data_size)` on a batch. As in the paper, the term with the
/// preconditioner's own derivative is left out. The resulting bias shrinks as the decay nears 1.
class SGLD : public Optimizer {
 public:
  explicit SGLD(std::vector<Variable> parameters, const SGLDOptions& options = {});
  explicit SGLD(const std::vector<Group<SGLDOptions>>& groups);
  REEL_DETAIL_MISTAKEN_CONSTRUCTORS(SGLD);

 private:
  void update(const Gradients& gradients, const Step& step) override;
  bool update_is_pure() const override { return true; }

  std::vector<SGLDOptions> options_;
  std::vector<Variable> mean_squares_;
};

}  // namespace reel::optim

#pragma GCC visibility pop
