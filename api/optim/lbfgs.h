// L-BFGS, a quasi-Newton method for smooth losses that are the same at every evaluation.
#pragma once

#include <optional>

#include "reel/optim/optimizer.h"

#pragma GCC visibility push(default)

namespace reel::optim {

enum class LineSearch : uint8_t {
  none,          ///< Each move is the learning rate times the direction.
  strong_wolfe,  ///< That move is the first guess of a search for the strong Wolfe conditions.
};

struct LBFGSOptions {
  double learning_rate = 1;
  int64_t max_iter = 20;                 ///< The most iterations in one step.
  std::optional<int64_t> max_eval = {};  ///< The most evaluations in one step. By default, 1.25 * max_iter.
  double tolerance_grad = 1e-7;          ///< A step ends when no element of the gradient is larger than this.
  double tolerance_change = 1e-9;        ///< A step ends when the loss or the parameters change by less than this.
  int64_t history_size = 100;
  LineSearch line_search = LineSearch::none;
};

/// PyTorch's LBFGS. It decides on the host how often to evaluate the loss, so a step cannot be traced, and
/// `apply_gradients`, accumulation and loss scaling are errors. Its history takes memory only as it fills.
class LBFGS : public Optimizer {
 public:
  explicit LBFGS(std::vector<Variable> parameters, const LBFGSOptions& options = {});
  REEL_DETAIL_MISTAKEN_CONSTRUCTORS(LBFGS);

  /// Returns the loss before the step. If an evaluation throws, the parameters go back to where they were.
  Tensor minimize(const std::function<Tensor()>& compute_loss) override;
  using Optimizer::minimize;

 private:
  struct Memory;
  class Descent;

  void update(const Gradients& gradients, const Step& step) override;

  LBFGSOptions options_;
  std::shared_ptr<const Memory> memory_;
};

}  // namespace reel::optim

#pragma GCC visibility pop
