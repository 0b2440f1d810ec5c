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
  int64_t growth_interval = 2000;  ///< The scale grows after this many steps in a row with finite gradients.
};

/// PyTorch's GradScaler. Its state is in Variables, so it works in a traced step. There the GPU decides whether to take
/// the step, without waiting for the host.
class LossScaler {
 public:
  explicit LossScaler(const LossScalerOptions& options = {});

  /// Like Optimizer::minimize, but differentiates the scaled loss, and then unscales the gradients. The unscaled
  /// gradient of an f16 or bf16 parameter is f32. Returns the unscaled loss.
  ///
  /// If any gradient is not finite, the step is skipped and the scale is lowered. The optimizer and its parameters do
  /// not change. Every Variable that `compute_loss` wrote gets its old value back, except the random state.
  Tensor minimize(Optimizer& optimizer, const std::function<Tensor()>& compute_loss) const;

  /// The current scale.
  double scale() const;

  REEL_MISTAKE("one call scales, steps and updates: write `scaler.minimize(optimizer, [&] { return loss; })`")
  Tensor scale(const Tensor& loss) const;
  REEL_MISTAKE("one call scales, steps and updates: write `scaler.minimize(optimizer, [&] { return loss; })`")
  void step(Optimizer& optimizer) const;

  /// The Variables that a checkpoint saves: "scale" and "growth_tracker".
  NamedVariables state() const { return {{"scale", scale_}, {"growth_tracker", good_steps_}}; }

 private:
  LossScalerOptions options_;
  Variable scale_;
  Variable good_steps_;  // The steps taken since the scale last changed.
};

}  // namespace reel::optim

#pragma GCC visibility pop
