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

#include "reel/autograd/sources.h"
#include "reel/prob/bijector.h"
#include "reel/prob/mcmc/leaf_names.h"

#pragma GCC visibility push(default)

namespace reel::prob {

/// What warm-up estimates of the distribution's shape: nothing, each element's scale, or the correlations too.
enum class MassMatrix : uint8_t { identity, diagonal, dense };

struct SamplerOptions {
  int64_t chains = 4;
  int64_t warmup = 1000;  ///< The transitions that each chain spends on adaptation. They are not kept.
  int64_t draws = 1000;   ///< The draws that each chain keeps.
  int64_t thinning = 1;   ///< The transitions for each kept draw.

  /// A name for each tensor of the tree. The default is the tree's `leaf_names`.
  std::vector<std::string> names = {};

  /// For each constrained parameter's name, the bijector onto its support. The density, the start and the draws all use
  /// values in the support. The chains move in the unconstrained space, and the sampler adds the log-determinant.
  std::map<std::string, Bijector> constraints = {};

  /// Each element of a chain's start is moved by up to this much, in the unconstrained space.
  double jitter = 1;

  /// The mean acceptance probability that warm-up tunes the step size for.
  double target_acceptance = 0.8;

  /// A fixed step size, which warm-up does not tune.
  std::optional<double> step_size = {};

  MassMatrix mass_matrix = MassMatrix::diagonal;

  /// For `nuts`: a transition takes fewer than 2 to the power of this many leapfrog steps.
  int64_t max_tree_depth = 10;

  /// For `hmc`: the number of leapfrog steps in a transition, or their mean if `random_steps` is set.
  int64_t leapfrog_steps = 10;

  /// For `hmc`: draws each transition's number of steps from 1 to `2 * leapfrog_steps - 1`. A fixed number may happen
  /// to bring a chain back to where it was.
  bool random_steps = true;

  /// How many chains share one call of the density, through vmap. The default depends on the device and the density.
  std::optional<int64_t> chains_per_batch = {};

  /// Calls the density in every step, on the caller's thread, instead of tracing it.
  bool eager = false;
};

/// The sampler's statistics for each draw. Each tensor is [chains, draws], on the device of the draws.
struct DrawStatistics {
  Tensor divergent;       ///< bool: the energy rose by over 1000, or was not finite; with thinning, in any transition.
  Tensor tree_depth;      ///< i64; 0 for `hmc`.
  Tensor leapfrog_steps;  ///< i64; with thinning, the total over the draw's transitions.
  Tensor acceptance;      ///< f64: the acceptance probability; for `nuts`, its mean over the trajectory.
  Tensor energy;          ///< f64: the Hamiltonian.
  Tensor log_density;     ///< f64, in the unconstrained space.
};

/// What a run returns besides its draws.
struct SamplerReport {
  std::vector<std::string> names;
  DrawStatistics statistics;
  std::vector<int64_t> divergences;  ///< Each chain's divergent transitions after warm-up.

  /// Each chain's step size after warm-up: f64 [chains].
  Tensor step_size;

  /// Each chain's inverse mass matrix after warm-up: f64 [chains, n], or [chains, n, n] if it is dense. Here n counts
  /// the unconstrained elements of all the leaves, in order.
  Tensor inverse_mass;

  int64_t divergence_count() const;
};

template <class Tree>
struct Posterior : SamplerReport {
  Tree draws;  ///< A tree like the start. Each tensor has the extra leading axes [chains, draws].
};

namespace detail {

enum class Sampler : uint8_t { hmc, nuts };

using FlatDensity = std::function<Tensor(std::vector<Tensor>)>;

Posterior<std::vector<Tensor>> flat_sample(Sampler sampler, const FlatDensity& log_density,
                                           const std::vector<Tensor>& start, std::vector<std::string> names,
                                           const SamplerOptions& options);

template <class F, class Tree>
auto sample(Sampler sampler, F& log_density, const Tree& start, const SamplerOptions& options) {
  constexpr bool fits = std::is_invocable_r_v<Tensor, F&, const reel::detail::AsTensors<Tree>&>;
  static_assert(fits,
                "the log-density takes a tree like the start and returns a Tensor, without item(): write "
                "`nuts([](const Tensor& x) { return -sum(x * x); }, zeros({3}))`");
  if constexpr (!fits) {
    return Posterior<Tensor>();
  } else {
    const auto flat = [&](std::vector<Tensor> leaves) -> Tensor {
      const auto parameters = tree::unflatten(start, std::move(leaves));
      return log_density(parameters);
    };
    auto run = flat_sample(sampler, flat, tree::leaves(start), leaf_names(start), options);
    auto draws = tree::unflatten(start, std::move(run.draws));
    return Posterior<decltype(draws)>{std::move(run), std::move(draws)};
  }
}

}  // namespace detail

/// The No-U-Turn sampler, which finds each trajectory's length itself. Returns a Posterior, whose `draws` are a tree
/// like `start`.
///
/// `start` is a tree of f32 or f64 tensors, at which the density and its gradient are finite. `log_density` takes such
/// a tree and returns a 0-d tensor. It is traced. It may read Variables, but must not write one or draw random numbers.
/// The chains' seeds come from the generator that `random::seed` sets.
template <class F, class Tree>
auto nuts(F log_density, const Tree& start, const SamplerOptions& options = {}) {
  return detail::sample(detail::Sampler::nuts, log_density, start, options);
}

/// Hamiltonian Monte Carlo with trajectories of a given length, whose end is accepted or rejected. It has the same
/// arguments and result as `nuts`.
template <class F, class Tree>
auto hmc(F log_density, const Tree& start, const SamplerOptions& options = {}) {
  return detail::sample(detail::Sampler::hmc, log_density, start, options);
}

}  // namespace reel::prob

#pragma GCC visibility pop
