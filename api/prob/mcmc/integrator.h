// The leapfrog step of a batch of chains, and the Integrator that runs it on their particles in the host's memory.
#pragma once

#include <array>
#include <cstdint>
#include <exception>
#include <optional>

#include "reel/graph/replay.h"
#include "reel/prob/mcmc/particle.h"
#include "reel/prob/mcmc/target.h"

namespace reel::prob::mcmc {

/// One leapfrog step of a batch of chains, with its gradient. Its inputs and outputs are f64, with a row for each
/// chain. The first three outputs are the next step's inputs.
struct Leapfrog {
  enum Input : uint8_t { position, momentum, gradient, half_step, inverse_mass, input_count };
  enum Output : uint8_t { velocity = 3, log_density, twice_kinetic_energy, output_count };

  /// A Leapfrog keeps a reference to `target`.
  Leapfrog(const Target& target, int64_t chains, bool dense, bool eager);

  std::vector<TensorSpec> inputs, outputs;
  FlatFunction function;
  std::optional<graph::Replay> replay;  ///< What `function` calls, unless the sampler is eager.
};

/// An Integrator is for one thread. It keeps references to its arguments, and cannot be moved.
class Integrator {
 public:
  /// The density must already have been checked at `start`.
  Integrator(const Leapfrog& leapfrog, ConstRow start);
  Integrator(const Integrator&) = delete;
  Integrator& operator=(const Integrator&) = delete;

  Particle particle(int64_t chain) const;
  void set_inverse_mass(int64_t chain, ConstRow values);

  /// Moves every particle by its own step size. If the density throws an Error at a particle's new position, that
  /// particle gets a log-density of NaN. Any other exception reaches the caller, and so does an Error that does not
  /// depend on the position.
  void step();

  /// The Error that the chain met in the last step, or null. An error about a bad matrix does not count.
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

  // The step, compiled to run in place on `memory_`. For a small model, making tensors would add a third or more to the
  // time.
  std::optional<graph::InPlaceReplay> in_place_;

  Tensor inverse_mass_;  // A copy on the device. It is reset when the values change.
};

}  // namespace reel::prob::mcmc
