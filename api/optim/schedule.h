// Learning-rate schedules. A schedule gives the factor that multiplies an optimizer's rates at each step:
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

/// A function of the number of steps already taken. A schedule has no state, so checkpoints need not hold it.
class Schedule {
 public:
  /// The constant factor 1.
  Schedule();

  /// A schedule of your own. `factor` gets the step as a 0-d f64 tensor, and computes a 0-d tensor from it with ops.
  explicit Schedule(std::function<Tensor(const Tensor& step)> factor);

  /// The factor, as a 0-d f64 tensor on the device of `step`.
  Tensor operator()(const Tensor& step) const;

  /// The factor, as a number.
  double operator()(int64_t step) const;

  REEL_MISTAKE("write `optimizer.set_schedule(schedule)` once: the optimizer then applies it at each step")
  void step() const;

 private:
  std::function<Tensor(const Tensor&)> factor_;
};

/// Rises linearly for `steps` steps, and then follows `then`, whose steps count from the end of the warm-up. It starts
/// at `start_factor` times `then(0)`. The default `start_factor` is 1 / (steps + 1). PyTorch's LinearLR in a
/// SequentialLR.
Schedule warmup(int64_t steps, Schedule then = {}, std::optional<double> start_factor = {});

/// Goes from 1 to `final_factor` along a half cosine in `steps` steps, and then stays there. PyTorch's
/// CosineAnnealingLR.
Schedule cosine_decay(int64_t steps, double final_factor = 0);

/// Goes linearly from 1 to `final_factor` in `steps` steps, and then stays there. PyTorch's LinearLR.
Schedule linear_decay(int64_t steps, double final_factor = 0);

/// Multiplies the factor by `gamma` at every step. PyTorch's ExponentialLR.
Schedule exponential_decay(double gamma);

/// Multiplies the factor by `gamma` every `step_size` steps. PyTorch's StepLR.
Schedule step_decay(int64_t step_size, double gamma = 0.1);

/// Multiplies the factor by `gamma` at each milestone. PyTorch's MultiStepLR.
Schedule multi_step_decay(std::vector<int64_t> milestones, double gamma = 0.1);

/// `sqrt(timescale / (timescale + step))`. The Transformer's schedule is `warmup(n, inverse_sqrt_decay(n))`.
Schedule inverse_sqrt_decay(int64_t timescale);

struct OneCycleOptions {
  double pct_start = 0.3;         ///< The share of the steps in which the factor rises.
  double div_factor = 25;         ///< The factor starts at 1 / div_factor.
  double final_div_factor = 1e4;  ///< The factor ends at 1 / (div_factor * final_div_factor).
};

/// Rises to 1 and falls again along cosines, in `steps` steps. PyTorch's OneCycleLR, except that it does not cycle the
/// momentum.
Schedule one_cycle(int64_t steps, const OneCycleOptions& options = {});

}  // namespace reel::optim

#pragma GCC visibility pop
