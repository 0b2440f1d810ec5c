// Hamiltonian Monte Carlo: draws from a distribution that is known by its log-density, up to a constant.
//
//   auto posterior = prob::nuts([](const Tensor& x) { return -sum(square(x)) / 2; }, zeros({3}));
//   std::cout << prob::summary(posterior);
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "reel/prob/bijector.h"
#include "reel/prob/mcmc/leaf_names.h"

#pragma GCC visibility push(default)

namespace reel::prob {

/// What warm-up learns of the distribution's shape: nothing, each element's scale, or the correlations too.
enum class MassMatrix : uint8_t { identity, diagonal, dense };

struct SamplerOptions {
  int64_t chains = 4;
  int64_t warmup = 1000;  ///< The transitions of each chain that adapt it, and are not kept.
  int64_t draws = 1000;   ///< The draws that each chain keeps.
  int64_t thinning = 1;   ///< The transitions for each of those.

  /// A name for each tensor of the tree, in the place of its `leaf_names`.
  std::vector<std::string> names = {};

  /// By name, the map onto each parameter's support. The density, the start and the draws all have values in the
  /// support; the chains move in the space behind it, and the log-determinant is added.
  std::map<std::string, Bijector> constraints = {};

  /// Each element of a chain's start is moved by up to this much, in the unconstrained space.
  double jitter = 1;

  /// The mean acceptance probability that warm-up tunes the step size for; or a step size that stays as it is.
  double target_acceptance = 0.8;
  std::optional<double> step_size = {};

  MassMatrix mass_matrix = MassMatrix::diagonal;

  /// For `nuts`: a transition takes fewer than 2 to the power of this many leapfrog steps.
  int64_t max_tree_depth = 10;

  /// For `hmc`: the leapfrog steps of a transition. If they are random, this is their mean, and they are from 1 to
  /// twice that, less one: a fixed number may happen to bring a chain back to where it was.
  int64_t leapfrog_steps = 10;
  bool random_steps = true;

  /// How many chains share one call of the density, through vmap. The default depends on the device and the density.
  std::optional<int64_t> chains_per_batch = {};

  /// Calls the density in every step, on the caller's thread, instead of tracing it.
  bool eager = false;
};

/// How each draw came about. All are [chains, draws], on the device of the draws.
struct DrawStatistics {
  Tensor divergent;       ///< bool: the energy rose by over 1000, or was not finite; with thinning, in any transition.
  Tensor tree_depth;      ///< i64; 0 for `hmc`.
  Tensor leapfrog_steps;  ///< i64; with thinning, those of all the transitions.
  Tensor acceptance;      ///< f64: the acceptance probability; for `nuts`, its mean over the trajectory.
  Tensor energy;          ///< f64: the Hamiltonian.
  Tensor log_density;     ///< f64, in the unconstrained space.
};

/// What a run gives beside its draws.
struct SamplerReport {
  std::vector<std::string> names;
  DrawStatistics statistics;
  std::vector<int64_t> divergences;  ///< Each chain's divergent transitions after warm-up.

  /// As warm-up left them, in f64: [chains]; and [chains, n], or if dense [chains, n, n], for the n unconstrained
  /// elements of all the leaves in turn.
  Tensor step_size, inverse_mass;

  int64_t divergence_count() const;
};

template <class Tree>
struct Posterior : SamplerReport {
  Tree draws;  ///< The tree of the start, with the axes [chains, draws] before each tensor's own.
};

namespace detail {

enum class Sampler : uint8_t { hmc, nuts };

using FlatDensity = std::function<Tensor(std::vector<Tensor>)>;

Posterior<std::vector<Tensor>> flat_sample(Sampler sampler, const FlatDensity& log_density,
                                           const std::vector<Tensor>& start, std::vector<std::string> names,
                                           const SamplerOptions& options);

template <class F, class Tree>
auto sample(Sampler sampler, F& log_density, const Tree& start, const SamplerOptions& options) {
  const auto flat = [&](std::vector<Tensor> leaves) -> Tensor {
    const auto parameters = tree::unflatten(start, std::move(leaves));
    return log_density(parameters);
  };
  auto run = flat_sample(sampler, flat, tree::leaves(start), leaf_names(start), options);
  auto draws = tree::unflatten(start, std::move(run.draws));
  return Posterior<decltype(draws)>{std::move(run), std::move(draws)};
}

}  // namespace detail

/// The No-U-Turn sampler, which finds each trajectory's length itself. `start` is a tree of f32 or f64 tensors, at
/// which the density and its gradient are finite. `log_density` takes such a tree and gives a 0-d tensor; it is traced,
/// and may read Variables, but neither writes one nor draws random numbers. The seeds come from `random::seed`.
/// Returns a Posterior, whose `draws` are a tree like `start`.
template <class F, class Tree>
auto nuts(F log_density, const Tree& start, const SamplerOptions& options = {}) {
  return detail::sample(detail::Sampler::nuts, log_density, start, options);
}

/// The same with trajectories of a given length, whose end is accepted or rejected. It too returns a Posterior.
template <class F, class Tree>
auto hmc(F log_density, const Tree& start, const SamplerOptions& options = {}) {
  return detail::sample(detail::Sampler::hmc, log_density, start, options);
}

}  // namespace reel::prob

#pragma GCC visibility pop
