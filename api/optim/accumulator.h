// The gradients of the batches that wait for an optimizer's next step.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "reel/optim/compiled_update.h"
#include "reel/optim/optimizer.h"

namespace reel::optim {

/// A sum also tells whether any batch has reached its parameter: it is +0 throughout until then, and afterwards its
/// zeros are -0.
class Accumulator {
 public:
  Accumulator(int64_t batches_per_step, const Variable& count, std::vector<Variable> sums)
      : batches(batches_per_step), count_(count), sums_(std::move(sums)) {}

  /// Adds a batch's gradients to the sums; or, if it is the last of a step, gives `step` the means.
  void take(const Gradients& gradients, const std::vector<Variable>& parameters,
            const std::function<void(const Gradients&)>& step) const;

  /// Empties all sums, also that of a parameter that has been frozen since the last step.
  void clear() const;

  int64_t batches;  ///< In each step.

 private:
  void add(const Gradients& gradients, const std::vector<Reach>& reaches) const;
  Tensor mean(size_t position, const Tensor& gradient, const Reach& reach, const Tensor& count) const;

  Variable count_;
  std::vector<Variable> sums_;
  mutable CompiledUpdate adding_;
};

}  // namespace reel::optim
