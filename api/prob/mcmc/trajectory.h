// One transition of a chain, taken a leapfrog step at a time, so that chains in different states can share a step.
#pragma once

#include <cmath>
#include <cstdint>
#include <memory>

#include "reel/prob/mcmc/particle.h"

namespace reel::prob::mcmc {

struct Transition {
  bool divergent = false;
  int64_t tree_depth = 0;
  int64_t leapfrog_steps = 0;
  double acceptance = 0;
};

/// Whether a trajectory has diverged. `energy_drop` is the energy at its start minus the current energy.
inline bool is_divergent(double energy_drop) { return !std::isfinite(energy_drop) || energy_drop < -1000; }

class Trajectory {
 public:
  virtual ~Trajectory() = default;

  /// Prepares the particle for its first step. It must be at the chain's current point, with a new momentum.
  virtual void begin(double step_size) = 0;

  /// Adds the step that the particle has just made, and returns whether it should make another. If not, the chain's
  /// current point is the new draw.
  virtual bool extend() = 0;

  virtual Transition transition() const = 0;
};

/// Both kinds of trajectory keep references to their arguments.
std::unique_ptr<Trajectory> hmc_trajectory(const Particle& particle, Point& current, Generator& generator,
                                           int64_t steps, bool random_steps);
std::unique_ptr<Trajectory> nuts_trajectory(const Particle& particle, Point& current, Generator& generator,
                                            int64_t max_depth);

}  // namespace reel::prob::mcmc
