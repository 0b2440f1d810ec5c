// A chain's mass matrix: its estimate from draws, and the momenta that go with it.
#pragma once

#include <cstdint>

#include "reel/prob/mcmc/particle.h"

namespace reel::prob::mcmc {

/// It starts as the identity.
class Metric {
 public:
  Metric(int64_t size, bool dense);

  /// The diagonal, or if dense all the rows.
  ConstRow inverse_mass() const { return inverse_mass_; }

  /// Sets the particle's momentum, velocity and kinetic energy.
  void draw_momentum(const Particle& particle, Generator& generator) const;

  void observe(ConstRow position);

  /// Makes the inverse mass the covariance of what was observed since the last update.
  void update();

 private:
  size_t diagonal(size_t i) const { return dense_ ? i * (size_ + 1) : i; }

  size_t size_;
  bool dense_;
  Vector inverse_mass_;
  Vector root_;  // Its square root, or its lower Cholesky factor.

  // Welford's sums. Of a dense matrix, only the lower triangle is kept up.
  double count_ = 0;
  Vector mean_, squares_, deviation_;
};

}  // namespace reel::prob::mcmc
