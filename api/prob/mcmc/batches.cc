// The chains of a batch take each leapfrog step together, but each is at its own place in its own trajectory, so none
// waits for another's tree. Batches run on threads. Their size does not depend on the thread count, and so neither do
// the draws.
#include "reel/prob/mcmc/batches.h"

#include <atomic>
#include <deque>
#include <exception>

#include "reel/core/interceptor.h"
#include "reel/device/cpu/parallel.h"

namespace reel::prob::mcmc {
namespace {

// An op on up to so many elements spends much of its time on starting, which a batch does once for all its chains.
constexpr int64_t small_tensor = 128;

int64_t default_batch_size(const Run& run, const Leapfrog& single) {
  const int64_t chains = run.options.chains;
  if (run.options.eager) return 1;
  if (run.target.device() != Device::cpu()) return chains;
  return single.largest_tensor() > small_tensor ? 1 : std::clamp<int64_t>(chains / 2, 1, 8);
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

}  // namespace

void run_chains(const Run& run) {
  const SamplerOptions& options = run.options;
  std::map<int64_t, Leapfrog> leapfrogs;  // By the size of the batch. All are traced here, in the caller's modes.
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
  // An interceptor, such as a tape, sees only its own thread; and a GPU runs one kernel after another anyway.
  const bool stays = options.eager || Interceptor::any_active() || run.target.device() != Device::cpu();
  cpu::parallel_for(stays ? 1 : std::ssize(batches), 1, work);
  if (error) std::rethrow_exception(error);
}

}  // namespace reel::prob::mcmc
