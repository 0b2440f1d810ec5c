// A chain's state in phase space, saved copies of earlier states, and its random generator. All are on the host, in
// f64.
#pragma once

#include <algorithm>
#include <random>
#include <span>
#include <vector>

namespace reel::prob::mcmc {

using Vector = std::vector<double>;
using Row = std::span<double>;
using ConstRow = std::span<const double>;

/// One chain's rows of the Integrator's memory, which each leapfrog step overwrites.
struct Particle {
  Row position, momentum, gradient, velocity;
  double& log_density;
  double& twice_kinetic_energy;
  double& half_step;  ///< Negative to go back in time.

  double energy() const { return twice_kinetic_energy / 2 - log_density; }

  /// Stops the particle, so that the next step only evaluates the density at its position.
  void rest() const {
    std::ranges::fill(momentum, 0);
    std::ranges::fill(gradient, 0);
    half_step = 0;
  }
};

inline void copy(ConstRow from, Vector& to) { to.assign(from.begin(), from.end()); }

struct Point {
  Vector position, gradient;
  double log_density = 0;
  double energy = 0;

  void take(const Particle& particle) {
    copy(particle.position, position);
    copy(particle.gradient, gradient);
    log_density = particle.log_density;
    energy = particle.energy();
  }

  void place(const Particle& particle) const {
    std::ranges::copy(position, particle.position.begin());
    std::ranges::copy(gradient, particle.gradient.begin());
    particle.log_density = log_density;
  }
};

/// Each chain has a stream of its own, so that its draws do not depend on how the chains are scheduled.
class Generator {
 public:
  explicit Generator(uint64_t seed) : bits_(seed) {}

  double uniform() { return static_cast<double>(bits_() >> 11) * 0x1p-53; }
  double normal() { return normal_(bits_); }

 private:
  std::mt19937_64 bits_;
  std::normal_distribution<double> normal_;
};

}  // namespace reel::prob::mcmc
