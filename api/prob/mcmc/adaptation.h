// What warm-up tunes, and when: the step size throughout, and the mass matrix at the ends of windows that double.
#pragma once

#include <cstdint>
#include <vector>

#include "reel/prob/mcmc/particle.h"

namespace reel::prob::mcmc {

/// Nesterov's dual averaging of the step size's logarithm, with the constants of Hoffman and Gelman.
class StepSizeTuner {
 public:
  StepSizeTuner(double initial, double target_acceptance);

  /// The step size to try next, after a transition with this acceptance.
  double update(double acceptance);

  /// The step size to keep after warm-up.
  double averaged() const;

 private:
  double target_;
  double anchor_;
  double count_ = 0;
  double mean_shortfall_ = 0;
  double mean_log_step_;
};

/// The windows of warm-up transitions whose draws estimate the mass matrix. Before the first window, a chain finds the
/// typical set. After the last window, it tunes only its step size.
class Windows {
 public:
  /// A warm-up of fewer than 20 transitions has no window.
  explicit Windows(int64_t warmup);

  bool include(int64_t transition) const;
  bool one_ends_with(int64_t transition) const;

 private:
  int64_t first_ = 0;
  std::vector<int64_t> ends_;
};

/// A chain's mass matrix, which starts as the identity. The Metric estimates it from draws, and draws momenta from it.
class Metric {
 public:
  Metric(int64_t size, bool dense);

  /// The diagonal, or all the rows of a dense matrix.
  ConstRow inverse_mass() const { return inverse_mass_; }

  /// Sets the particle's momentum, velocity and kinetic energy.
  void draw_momentum(const Particle& particle, Generator& generator) const;

  void observe(ConstRow position);

  /// Sets the inverse mass to the covariance of the positions that were observed since the last update.
  void update();

 private:
  size_t diagonal(size_t i) const { return dense_ ? i * (size_ + 1) : i; }

  size_t size_;
  bool dense_;
  Vector inverse_mass_;
  Vector root_;  // The square root of the inverse mass, or its lower Cholesky factor.

  // Welford's running sums. For a dense matrix, only the lower triangle is updated.
  double count_ = 0;
  Vector mean_, squares_, deviation_;
};

}  // namespace reel::prob::mcmc
