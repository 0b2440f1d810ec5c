#include "reel/prob/mcmc/chain.h"

#include <cmath>

#include "reel/core/fail.h"
#include "reel/prob/mcmc/adaptation.h"

namespace reel::prob::mcmc {
namespace {

constexpr std::suspend_always leapfrog_step;

// Doubles the step size until one step is no longer accurate, or halves it until one step is accurate.
class StepSizeSearch {
 public:
  StepSizeSearch(double& step_size, std::string_view caller) : step_size_(step_size), caller_(caller) {}

  // Says whether to try again.
  bool update(bool accurate) {
    if (!growing_) growing_ = accurate;
    if (accurate != *growing_) return false;
    step_size_ *= accurate ? 2 : 0.5;
    if (step_size_ > 0x1p60) {
      fail("{}: steps of any size are accepted, so the density seems to be improper; give every parameter a prior",
           caller_);
    }
    if (step_size_ < 0x1p-200) {
      fail("{}: no step is small enough to be accepted; make the density continuous, and rescale the parameters",
           caller_);
    }
    return true;
  }

 private:
  double& step_size_;
  std::string_view caller_;
  std::optional<bool> growing_;
};

}  // namespace

struct Chain::Coroutine {
  struct promise_type {  // NOLINT(readability-identifier-naming)
    Coroutine get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { throw; }
  };
  std::coroutine_handle<> handle;
};

Chain::Chain(const Run& run, int64_t number, Integrator& integrator, int64_t row)
    : run_(run),
      number_(number),
      integrator_(integrator),
      row_(row),
      particle_(integrator.particle(row)),
      generator_(run.seeds[number]),
      metric_(run.target.size(), run.options.mass_matrix == MassMatrix::dense),
      trajectory_(
          run.sampler == detail::Sampler::nuts
              ? nuts_trajectory(particle_, current_, generator_, run.options.max_tree_depth)
              : hmc_trajectory(particle_, current_, generator_, run.options.leapfrog_steps, run.options.random_steps)),
      coroutine_(live().handle) {}

Chain::~Chain() { coroutine_.destroy(); }

bool Chain::advance() {
  if (!coroutine_.done()) coroutine_.resume();
  return !coroutine_.done();
}

Chain::Coroutine Chain::live() {
  const SamplerOptions& options = run_.options;
  integrator_.set_inverse_mass(row_, metric_.inverse_mass());

  // A step of size 0 evaluates the density. Where that is not finite, the start is jittered less.
  for (double jitter = options.jitter;; jitter = jitter > 1e-9 ? jitter * 0.75 : 0) {
    rest_at_start(jitter);
    co_await leapfrog_step;
    if (std::isfinite(particle_.energy())) break;
    if (jitter == 0) fail("{}: the log-density is not finite at the start; start elsewhere", run_.target.caller());
  }
  current_.take(particle_);

  const Windows windows(options.mass_matrix == MassMatrix::identity ? 0 : options.warmup);
  double step_size = options.step_size.value_or(1);
  std::optional<StepSizeTuner> tuner;
  for (int64_t i = 0; i < options.warmup + options.draws * options.thinning; ++i) {
    if (!tuner && !options.step_size) {
      StepSizeSearch search(step_size, run_.target.caller());
      do {
        launch();
        current_.energy = particle_.energy();
        particle_.half_step = step_size / 2;
        co_await leapfrog_step;
      } while (search.update(is_step_accurate()));
      tuner.emplace(step_size, options.target_acceptance);
    }

    launch();
    trajectory_->begin(step_size);
    do {
      co_await leapfrog_step;
      // Warm-up tries extreme points, so its errors only reject them. After warm-up, an error such as an index out of
      // range shows that the model fails on its own posterior.
      if (i >= options.warmup && integrator_.mistake(row_)) std::rethrow_exception(integrator_.mistake(row_));
    } while (trajectory_->extend());

    if (i >= options.warmup) {
      run_.record.add(number_, i - options.warmup, current_, trajectory_->transition());
      continue;
    }
    if (tuner) step_size = tuner->update(trajectory_->transition().acceptance);
    if (tuner && i + 1 == options.warmup) step_size = tuner->averaged();
    if (windows.include(i)) metric_.observe(current_.position);
    if (windows.one_ends_with(i)) {
      metric_.update();
      integrator_.set_inverse_mass(row_, metric_.inverse_mass());
      tuner.reset();
    }
  }
  run_.record.add_adaptation(number_, step_size, metric_.inverse_mass());
  current_.place(particle_);
  particle_.rest();
}

void Chain::rest_at_start(double jitter) {
  std::ranges::transform(run_.target.start(), particle_.position.begin(),
                         [&](double x) { return x + jitter * (2 * generator_.uniform() - 1); });
  particle_.rest();
}

void Chain::launch() {
  current_.place(particle_);
  metric_.draw_momentum(particle_, generator_);
}

bool Chain::is_step_accurate() const {
  const double energy_drop = current_.energy - particle_.energy();
  return !is_divergent(energy_drop) && energy_drop > std::log(0.8);
}

}  // namespace reel::prob::mcmc
