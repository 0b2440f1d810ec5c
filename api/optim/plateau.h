// Lowers the learning rate when a metric has stopped improving.
#pragma once

#include <cstdint>

#include "reel/optim/optimizer.h"

#pragma GCC visibility push(default)

namespace reel::optim {

struct ReduceOnPlateauOptions {
  bool maximize = false;    ///< Whether a higher metric is better.
  double factor = 0.1;      ///< A reduction multiplies the rates by this.
  int64_t patience = 10;    ///< How many metrics in a row may fail to beat the best before a reduction.
  double threshold = 1e-4;  ///< A metric must beat the best by more than this.
  bool relative = true;     ///< Whether `threshold` is relative to the best metric's magnitude, or absolute.
  int64_t cooldown = 0;     ///< How many metrics after a reduction do not count as failures.
  double min_learning_rate = 0;
  double eps = 1e-8;  ///< A reduction that is no larger than this is skipped.
};

/// PyTorch's ReduceLROnPlateau. It sets the rate of each group. Any schedule still multiplies that rate.
class ReduceOnPlateau {
 public:
  explicit ReduceOnPlateau(const ReduceOnPlateauOptions& options = {});

  /// Records one more metric, such as an epoch's validation loss. Returns whether it reduced a rate.
  bool step(Optimizer& optimizer, double metric) const;

  /// The Variables that a checkpoint saves: "best", "num_bad_epochs" and "cooldown_counter".
  NamedVariables state() const;

 private:
  ReduceOnPlateauOptions options_;
  Variable best_;
  Variable failures_;
  Variable cooldown_;
};

}  // namespace reel::optim

#pragma GCC visibility pop
