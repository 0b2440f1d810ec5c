// Dynamic loss scaling, which keeps small gradients from vanishing in f16. bf16 has f32's range, and needs none.
#pragma once

#include <cstdint>
#include <functional>

#include "reel/optim/optimizer.h"

#pragma GCC visibility push(default)

namespace reel::optim {

/// The names and the defaults are those of PyTorch's GradScaler.
struct LossScalerOptions {
  double init_scale = 65536;
  double growth_factor = 2;
  double backoff_factor = 0.5;
  int64_t growth_interval = 2000;  ///< How many steps in a row must be taken before the scale grows.
};

/// Its state is in Variables, so it works in a trace, where the GPU decides by itself whether to take the step.
class LossScaler {
 public:
  explicit LossScaler(const LossScalerOptions& options = {});

  /// Optimizer::minimize, with the gradient taken of the scaled loss and then scaled back. The gradient of an f16 or
  /// bf16 parameter is f32 from then on. If any of it is not finite, the scale backs off, the optimizer and its
  /// parameters stay as they are, and every Variable that the loss wrote gets its old value, except the random state.
  /// Returns the loss as it was computed.
  Tensor minimize(Optimizer& optimizer, const std::function<Tensor()>& compute_loss) const;

  double scale() const;

  /// "scale" and "growth_tracker".
  NamedVariables state() const { return {{"scale", scale_}, {"growth_tracker", good_steps_}}; }

 private:
  LossScalerOptions options_;
  Variable scale_;
  Variable good_steps_;  // Since the scale last changed.
};

}  // namespace reel::optim

#pragma GCC visibility pop
