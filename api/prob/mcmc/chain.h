// One Markov chain from its start to its last draw, as a coroutine that pauses wherever it needs a leapfrog step.
#pragma once

#include <coroutine>
#include <memory>

#include "reel/prob/mcmc/adaptation.h"
#include "reel/prob/mcmc/integrator.h"
#include "reel/prob/mcmc/record.h"
#include "reel/prob/mcmc/trajectory.h"

namespace reel::prob::mcmc {

/// What the chains of a run share.
struct Run {
  detail::Sampler sampler;
  const Target& target;
  const SamplerOptions& options;
  std::vector<int64_t> seeds;
  Record& record;
};

/// A Chain keeps references to its arguments, and cannot be moved.
class Chain {
 public:
  /// `number` is the chain's position in the run, and `row` is its position in the integrator's batch.
  Chain(const Run& run, int64_t number, Integrator& integrator, int64_t row);
  Chain(const Chain&) = delete;
  Chain& operator=(const Chain&) = delete;
  ~Chain();

  /// Runs until the chain's particle is ready for a leapfrog step. Returns false once the chain has all its draws.
  /// Further steps then leave the particle where it is.
  bool advance();

 private:
  struct Coroutine;
  Coroutine live();

  void rest_at_start(double jitter);
  void launch();
  bool is_step_accurate() const;

  const Run& run_;
  int64_t number_;
  Integrator& integrator_;
  int64_t row_;
  Particle particle_;
  Generator generator_;
  Metric metric_;
  Point current_;
  std::unique_ptr<Trajectory> trajectory_;
  std::coroutine_handle<> coroutine_;
};

}  // namespace reel::prob::mcmc
