// The samplers' entry: it checks the options, and shares the chains among batches and threads.

#include "reel/prob/mcmc/samplers.h"

#include <atomic>
#include <cmath>
#include <deque>
#include <exception>
#include <numeric>

#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/device/cpu/parallel.h"
#include "reel/ops/random.h"
#include "reel/prob/mcmc/chain.h"

namespace reel::prob::mcmc {
namespace {

// An op on at most this many elements spends much of its time on overhead, which a batch pays once for all its chains.
constexpr int64_t small_tensor = 128;

int64_t default_batch_size(const Run& run, const Leapfrog& single) {
  const int64_t chains = run.options.chains;
  if (run.options.eager) return 1;
  if (run.target.device() != Device::cpu()) return chains;
  return single.replay->largest_tensor() > small_tensor ? 1 : std::clamp<int64_t>(chains / 2, 1, 8);
}

void run_batch(const Run& run, const Leapfrog& leapfrog, int64_t first, const std::atomic<bool>& stop) {
  Integrator integrator(leapfrog, run.target.start());
  std::deque<Chain> chains;
  for (int64_t row = 0; row < leapfrog.inputs[0].shape[0]; ++row)
    chains.emplace_back(run, first + row, integrator, row);
  while (!stop) {
    bool running = false;
    for (Chain& chain : chains) running |= chain.advance();
    if (!running) return;
    integrator.step();
  }
}

// Runs every chain to its end. If one chain throws, the others stop, and the exception reaches the caller.
//
// The chains of a batch take each leapfrog step together. But each is at its own place in its own trajectory, so no
// chain waits for another's tree. Batches run on threads. Their size does not depend on the thread count, and so
// neither do the draws.
void run_chains(const Run& run) {
  const SamplerOptions& options = run.options;
  std::map<int64_t, Leapfrog> leapfrogs;  // Keyed by batch size. All are traced here, in the caller's modes.
  const auto leapfrog_for = [&](int64_t chains) -> const Leapfrog& {
    const bool dense = options.mass_matrix == MassMatrix::dense;
    return leapfrogs.try_emplace(chains, run.target, chains, dense, options.eager).first->second;
  };
  const int64_t size = options.chains_per_batch ? *options.chains_per_batch : default_batch_size(run, leapfrog_for(1));
  std::vector<const Leapfrog*> batches;
  for (int64_t left = options.chains; left > 0; left -= size) batches.push_back(&leapfrog_for(std::min(size, left)));

  std::atomic<int64_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr error;
  const auto work = [&](int64_t /*begin*/, int64_t /*end*/) {
    try {
      for (int64_t i = next++; i < std::ssize(batches) && !failed; i = next++)
        run_batch(run, *batches[i], i * size, failed);
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  };
  // An interceptor, such as a tape, sees only its own thread. Another device runs one kernel after another anyway.
  const bool stays = options.eager || Interceptor::any_active() || run.target.device() != Device::cpu();
  cpu::parallel_for(stays ? 1 : std::ssize(batches), 1, work);
  if (error) std::rethrow_exception(error);
}

}  // namespace
}  // namespace reel::prob::mcmc

namespace reel::prob {
namespace {

void check(std::string_view caller, const SamplerOptions& options) {
  const auto require_count = [&](std::string_view name, int64_t count, int64_t low, int64_t high = 1'000'000'000) {
    if (count < low || count > high) fail("{}: {} is {}, but must be from {} to {}", caller, name, count, low, high);
  };
  require_count("chains", options.chains, 1, 1'000'000);
  require_count("warmup", options.warmup, 0);
  require_count("draws", options.draws, 1);
  require_count("thinning", options.thinning, 1);
  require_count("max_tree_depth", options.max_tree_depth, 1, 30);
  require_count("leapfrog_steps", options.leapfrog_steps, 1);
  require_count("chains_per_batch", options.chains_per_batch.value_or(1), 1);
  if (!std::isfinite(options.jitter) || options.jitter < 0) {
    fail("{}: jitter is {}, but must be finite and at least 0", caller, options.jitter);
  }
  if (const double target = options.target_acceptance; std::isnan(target) || target <= 0 || target >= 1) {
    fail("{}: target_acceptance is {}, but must be between 0 and 1", caller, target);
  }
  if (const double step_size = options.step_size.value_or(1); !std::isfinite(step_size) || step_size <= 0) {
    fail("{}: step_size is {}, but must be finite and above 0", caller, step_size);
  }
}

}  // namespace

int64_t SamplerReport::divergence_count() const { return std::reduce(divergences.begin(), divergences.end()); }

Posterior<std::vector<Tensor>> detail::flat_sample(Sampler sampler, const FlatDensity& log_density,
                                                   const std::vector<Tensor>& start, std::vector<std::string> names,
                                                   const SamplerOptions& options) {
  const std::string_view caller = sampler == Sampler::nuts ? "nuts" : "hmc";
  if (Interceptor::any_keeps_ops()) {
    fail("{}: a sampler cannot run inside trace or vmap; call it outside, where it traces the density itself", caller);
  }
  check(caller, options);
  if (!options.names.empty()) names = options.names;
  const mcmc::Target target(caller, log_density, start, std::move(names), options.constraints);
  mcmc::Record record(target, options);
  const Tensor seeds = random::integers({options.chains}, 0, int64_t{1} << 40, DType::i64, target.device());
  mcmc::run_chains({sampler, target, options, seeds.to_vector<int64_t>(), record});
  return record.posterior();
}

}  // namespace reel::prob
