// Learning-rate schedules. One gives the factor by which an optimizer's rates are multiplied at each step:
//
//   optimizer.set_schedule(optim::warmup(100, optim::cosine_decay(steps - 100)));
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel::optim {

/// A function of the number of steps already taken. It has no state, so a resumed run continues it by itself.
class Schedule {
 public:
  /// The factor 1.
  Schedule();

  /// Your own: `factor` gets the step as a 0-d f64 tensor, and computes a 0-d tensor from it with ops.
  explicit Schedule(std::function<Tensor(const Tensor& step)> factor);

  /// The factor, as a 0-d f64 tensor on the device of `step`; and as a number.
  Tensor operator()(const Tensor& step) const;
  double operator()(int64_t step) const;

 private:
  std::function<Tensor(const Tensor&)> factor_;
};

/// Rises in a straight line for `steps` steps, and is then `then`, counted from there. It starts at `start_factor` of
/// the way, by default at 1 / (steps + 1). PyTorch's LinearLR in a SequentialLR.
Schedule warmup(int64_t steps, Schedule then = {}, std::optional<double> start_factor = {});

/// From 1 to `final_factor` in `steps` steps, where they stay. CosineAnnealingLR and LinearLR.
Schedule cosine_decay(int64_t steps, double final_factor = 0);
Schedule linear_decay(int64_t steps, double final_factor = 0);

/// Multiplied by `gamma` at every step, at every `step_size`-th, and at each milestone. ExponentialLR, StepLR and
/// MultiStepLR.
Schedule exponential_decay(double gamma);
Schedule step_decay(int64_t step_size, double gamma = 0.1);
Schedule multi_step_decay(std::vector<int64_t> milestones, double gamma = 0.1);

/// `sqrt(timescale / (timescale + step))`. The Transformer's schedule is `warmup(n, inverse_sqrt_decay(n))`.
Schedule inverse_sqrt_decay(int64_t timescale);

struct OneCycleOptions {
  double pct_start = 0.3;         ///< The share of the steps in which it rises.
  double div_factor = 25;         ///< It starts at 1 / div_factor,
  double final_div_factor = 1e4;  ///< and ends this many times lower than that.
};

/// Up to 1 and down again along cosines, in `steps` steps. OneCycleLR, which here leaves the momentum alone.
Schedule one_cycle(int64_t steps, const OneCycleOptions& options = {});

}  // namespace reel::optim

#pragma GCC visibility pop
