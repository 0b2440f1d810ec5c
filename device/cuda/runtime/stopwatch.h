// Timing a GPU's kernels on the host's clock, without waiting for them.
#pragma once

#include <functional>

#include "reel/core/backend.h"
#include "reel/device/cuda/runtime/timing.h"

namespace reel::cuda {

class Stopwatch {
 public:
  /// Waits for the stream, to learn how the GPU's clock stands to the host's.
  explicit Stopwatch(const Gpu& gpu);

  /// Backend::timed.
  std::function<Backend::Interval()> timed(const Backend::Action& action) const;

 private:
  const Gpu& gpu_;
  Event origin_;
  double origin_seconds_;
};

}  // namespace reel::cuda
