// The leapfrog step of a batch of chains, with its gradient: the samplers' one graph function.
#pragma once

#include <cstdint>
#include <memory>

#include "reel/graph/function.h"
#include "reel/prob/mcmc/target.h"

namespace reel::prob::mcmc {

/// Its inputs and outputs are f64, with a row for each chain. The first three outputs are the next step's inputs.
struct Leapfrog {
  enum Input : uint8_t { position, momentum, gradient, half_step, inverse_mass, input_count };
  enum Output : uint8_t { velocity = 3, log_density, twice_kinetic_energy, output_count };

  /// It keeps the reference.
  Leapfrog(const Target& target, int64_t chains, bool dense, bool eager);

  /// The elements of the largest tensor in the graph.
  int64_t largest_tensor() const;

  std::vector<TensorSpec> inputs, outputs;
  FlatFunction function;
  std::shared_ptr<graph::Function> graph;  ///< What `function` replays, unless it is eager.
};

}  // namespace reel::prob::mcmc
