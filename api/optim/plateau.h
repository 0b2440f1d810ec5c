// Lowering the learning rate when a metric has stopped improving.
#pragma once

#include <cstdint>

#include "reel/optim/optimizer.h"

#pragma GCC visibility push(default)

namespace reel::optim {

struct ReduceOnPlateauOptions {
  bool maximize = false;  ///< Whether a higher metric is a better one.
  double factor = 0.1;
  int64_t patience = 10;    ///< How many metrics in a row may fail to improve on the best before the rates fall.
  double threshold = 1e-4;  ///< By how much a metric must improve on it:
  bool relative = true;     ///< as a share of the best's magnitude, or else outright.
  int64_t cooldown = 0;     ///< How many metrics after a fall do not count.
  double min_learning_rate = 0;
  double eps = 1e-8;  ///< A smaller fall is not made.
};

/// PyTorch's ReduceLROnPlateau. It sets the rate of each group, which a schedule then multiplies as before.
class ReduceOnPlateau {
 public:
  explicit ReduceOnPlateau(const ReduceOnPlateauOptions& options = {});

  /// Takes note of one more metric, such as an epoch's validation loss. Returns whether a rate fell.
  bool step(Optimizer& optimizer, double metric) const;

  /// "best", "num_bad_epochs" and "cooldown_counter".
  NamedVariables state() const;

 private:
  ReduceOnPlateauOptions options_;
  Variable best_;
  Variable failures_;
  Variable cooldown_;
};

}  // namespace reel::optim

#pragma GCC visibility pop
