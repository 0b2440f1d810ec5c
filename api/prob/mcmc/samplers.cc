#include "reel/prob/mcmc/samplers.h"

#include <cmath>
#include <numeric>

#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/ops/random.h"
#include "reel/prob/mcmc/batches.h"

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
