// The particles of a batch of chains, in the host's memory, and the running of a leapfrog step on them.
#pragma once

#include <array>

#include "reel/prob/mcmc/leapfrog.h"
#include "reel/prob/mcmc/particle.h"

namespace reel::prob::mcmc {

/// For one thread. It keeps the reference, and does not move.
class Integrator {
 public:
  explicit Integrator(const Leapfrog& leapfrog);
  Integrator(const Integrator&) = delete;
  Integrator& operator=(const Integrator&) = delete;

  Particle particle(int64_t chain) const;
  void set_inverse_mass(int64_t chain, ConstRow values);

  /// Moves every particle by its own step size.
  void step();

 private:
  void step_through_tensors();

  const Leapfrog& leapfrog_;
  std::vector<Tensor> memory_;
  std::array<void*, Leapfrog::input_count> inputs_{};
  std::array<void*, Leapfrog::output_count> outputs_{};

  // The graph, compiled to run in place on that memory. For a small model, making tensors would add a third or more.
  Kernel kernel_;
  Storage arena_;

  Tensor inverse_mass_;  // On the device; undefined when it has changed.
};

}  // namespace reel::prob::mcmc
