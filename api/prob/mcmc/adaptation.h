// What warm-up tunes, and when: the step size throughout, and the mass matrix at the ends of windows that double.
#pragma once

#include <cstdint>
#include <vector>

namespace reel::prob::mcmc {

/// Nesterov's dual averaging of the step size's logarithm, with the constants of Hoffman and Gelman.
class StepSizeTuner {
 public:
  StepSizeTuner(double initial, double target_acceptance);

  /// The step size to try next, after a transition with this acceptance.
  double update(double acceptance);

  /// The one to keep.
  double averaged() const;

 private:
  double target_;
  double anchor_;
  double count_ = 0;
  double mean_shortfall_ = 0;
  double mean_log_step_;
};

/// The transitions of warm-up whose draws estimate the mass matrix. Before the first window a chain finds the typical
/// set, and after the last it tunes only its step size.
class Windows {
 public:
  /// A warm-up of under 20 transitions has none.
  explicit Windows(int64_t warmup);

  bool include(int64_t transition) const;
  bool one_ends_with(int64_t transition) const;

 private:
  int64_t first_ = 0;
  std::vector<int64_t> ends_;
};

}  // namespace reel::prob::mcmc
