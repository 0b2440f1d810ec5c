// Where the chains of a run write their draws and statistics.
#pragma once

#include <cstdint>
#include <vector>

#include "reel/prob/mcmc/target.h"
#include "reel/prob/mcmc/trajectory.h"

namespace reel::prob::mcmc {

/// All its memory is taken at once, so that a run that cannot fit fails before it starts. Different chains may write
/// from different threads.
class Record {
 public:
  /// It keeps the references.
  Record(const Target& target, const SamplerOptions& options);

  /// Takes every transition after warm-up, counted from 0, and thins them.
  void add(int64_t chain, int64_t count, const Point& point, const Transition& transition);
  void add_adaptation(int64_t chain, double step_size, ConstRow inverse_mass);

  /// On the target's device. The record must be complete.
  Posterior<std::vector<Tensor>> posterior() const;

 private:
  const Target& target_;
  const SamplerOptions& options_;
  Tensor positions_;
  SamplerReport report_;
};

}  // namespace reel::prob::mcmc
