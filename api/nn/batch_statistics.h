// Batch norm over the examples of all ranks. `distributed::data_parallel` switches it on.
#pragma once

#include <optional>

#include "reel/core/mode.h"
#include "reel/ops/normalization.h"

namespace reel::nn {

/// While it lives, the BatchNorm layers on this thread normalise with the statistics of all ranks' examples.
class SharedStatistics {
 public:
  /// Stacks all ranks' tensors. It must be differentiable.
  using Stack = Tensor (*)(const Tensor&);

  explicit SharedStatistics(Stack stack);

  struct Result {
    Tensor output, mean, unbiased_variance;
  };

  /// Batch norm of a tensor that is not empty. Returns nothing outside a scope.
  static std::optional<Result> normalize(const Tensor& x, const NormOptions& options);

 private:
  Mode::Scope scope_;
};

}  // namespace reel::nn
