// Gradient accumulation: sums the gradients of several batches for an optimizer's next step.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "reel/optim/compiled_update.h"
#include "reel/optim/optimizer.h"

namespace reel::optim {

/// A sum also records whether any batch's loss has depended on its parameter. Until one has, all elements of the sum
/// are +0. Afterwards, any zeros in the sum are -0.
class Accumulator {
 public:
  Accumulator(int64_t batches_per_step, const Variable& count, std::vector<Variable> sums)
      : batches(batches_per_step), count_(count), sums_(std::move(sums)) {}

  /// Adds a batch's gradients to the sums. For the last batch of a step, it calls `step` with the means instead.
  void take(const Gradients& gradients, const std::vector<Variable>& parameters,
            const std::function<void(const Gradients&)>& step) const;

  /// Zeroes all sums, even for a parameter that has been frozen since the last step.
  void clear() const;

  int64_t batches;  ///< The number of batches in each step.

 private:
  void add(const Gradients& gradients, const std::vector<Reach>& reaches) const;
  Tensor mean(size_t position, const Tensor& gradient, const Reach& reach, const Tensor& count) const;

  Variable count_;
  std::vector<Variable> sums_;
  mutable CompiledUpdate adding_;
};

}  // namespace reel::optim
