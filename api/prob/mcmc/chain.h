// One Markov chain from its start to its last draw, as a coroutine that pauses wherever it needs a leapfrog step.
#pragma once

#include <coroutine>
#include <memory>

#include "reel/prob/mcmc/integrator.h"
#include "reel/prob/mcmc/metric.h"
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

/// It keeps the references, and does not move.
class Chain {
 public:
  /// The chain with that `number` in the run, which has that `row` in the integrator.
  Chain(const Run& run, int64_t number, Integrator& integrator, int64_t row);
  Chain(const Chain&) = delete;
  Chain& operator=(const Chain&) = delete;
  ~Chain();

  /// Goes on until its particle is ready for a step. False if it has all its draws; steps then leave it where it is.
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
