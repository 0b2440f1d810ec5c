// Where the chains of a run write their draws and statistics.
#pragma once

#include <cstdint>
#include <vector>

#include "reel/prob/mcmc/target.h"
#include "reel/prob/mcmc/trajectory.h"

namespace reel::prob::mcmc {

/// A Record allocates all its memory at once, so a run that does not fit fails before it starts. Different chains may
/// write to it from different threads.
class Record {
 public:
  /// A Record keeps references to both arguments.
  Record(const Target& target, const SamplerOptions& options);

  /// Call this for every transition after warm-up. `count` numbers them from 0, and the record thins them.
  void add(int64_t chain, int64_t count, const Point& point, const Transition& transition);
  void add_adaptation(int64_t chain, double step_size, ConstRow inverse_mass);

  /// The results, on the target's device. Every chain must have finished.
  Posterior<std::vector<Tensor>> posterior() const;

 private:
  const Target& target_;
  const SamplerOptions& options_;
  Tensor positions_;
  SamplerReport report_;
};

}  // namespace reel::prob::mcmc
