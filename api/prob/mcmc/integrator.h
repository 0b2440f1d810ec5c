// The particles of a batch of chains, in the host's memory, and the running of a leapfrog step on them.
#pragma once

#include <array>
#include <exception>

#include "reel/prob/mcmc/leapfrog.h"
#include "reel/prob/mcmc/particle.h"

namespace reel::prob::mcmc {

/// For one thread. It keeps the references, and does not move.
class Integrator {
 public:
  /// The density is known to work at `start`.
  Integrator(const Leapfrog& leapfrog, ConstRow start);
  Integrator(const Integrator&) = delete;
  Integrator& operator=(const Integrator&) = delete;

  Particle particle(int64_t chain) const;
  void set_inverse_mass(int64_t chain, ConstRow values);

  /// Moves every particle by its own step size. One at whose new position the density throws an Error gets a
  /// log-density of NaN. Any other exception, and an Error that does not depend on the position, goes to the caller.
  void step();

  /// The Error that the chain met in the last step, unless it only says that a matrix is bad; or null.
  const std::exception_ptr& mistake(int64_t chain) const { return mistakes_[chain]; }

 private:
  class Trial;

  void run();
  void step_through_tensors();

  const Leapfrog& leapfrog_;
  ConstRow start_;
  std::vector<std::exception_ptr> mistakes_;
  bool has_mistakes_ = false;
  std::vector<Tensor> memory_;
  std::array<void*, Leapfrog::input_count> inputs_{};
  std::array<void*, Leapfrog::output_count> outputs_{};

  // The graph, compiled to run in place on that memory. For a small model, making tensors would add a third or more.
  Kernel kernel_;
  Storage arena_;

  Tensor inverse_mass_;  // On the device; undefined when it has changed.
};

}  // namespace reel::prob::mcmc
