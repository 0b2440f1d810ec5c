// Adam, and AdamW, which has decoupled weight decay.
#pragma once

#include <array>

#include "reel/optim/optimizer.h"

#pragma GCC visibility push(default)

namespace reel::optim {

struct AdamOptions {
  double learning_rate = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;  ///< This multiple of a parameter is added to its gradient.
  bool amsgrad = false;     ///< Whether to divide by the largest second moment so far.
};

/// PyTorch's Adam. Without `amsgrad` and weight decay, it makes one pass over each parameter, in place.
class Adam : public Optimizer {
 public:
  explicit Adam(std::vector<Variable> parameters, const AdamOptions& options = {});
  explicit Adam(const std::vector<Group<AdamOptions>>& groups);
  REEL_DETAIL_MISTAKEN_CONSTRUCTORS(Adam);

 private:
  friend class AdamW;
  Adam(const std::vector<Group<AdamOptions>>& groups, bool decoupled);

  void update(const Gradients& gradients, const Step& step) override;
  bool update_is_pure() const override { return true; }

  bool decoupled_;
  std::vector<AdamOptions> options_;
  std::vector<Variable> first_moments_;
  std::vector<Variable> second_moments_;
  std::vector<Variable> largest_second_moments_;
};

struct AdamWOptions {
  double learning_rate = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;  ///< A step multiplies each parameter by `1 - learning_rate * weight_decay`.
  bool amsgrad = false;
};

/// PyTorch's AdamW. Without `amsgrad`, it makes one pass over each parameter, in place.
class AdamW : public Adam {
 public:
  explicit AdamW(std::vector<Variable> parameters, const AdamWOptions& options = {});
  explicit AdamW(const std::vector<Group<AdamWOptions>>& groups);
  REEL_DETAIL_MISTAKEN_CONSTRUCTORS(AdamW);
};

}  // namespace reel::optim

#pragma GCC visibility pop
