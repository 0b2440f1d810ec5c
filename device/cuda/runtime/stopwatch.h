// Timing a GPU's kernels by events, which keeps the host from waiting for them.
#pragma once

#include <functional>
#include <memory>

#include "reel/core/backend.h"
#include "reel/device/cuda/runtime/gpu.h"

namespace reel::cuda {

class Stopwatch {
 public:
  /// Waits for the stream, to learn how the GPU's clock stands to the host's.
  explicit Stopwatch(const Gpu& gpu);

  /// Backend::timed.
  std::function<Backend::Interval()> timed(const Backend::Action& action) const;

 private:
  using Event = std::shared_ptr<CUevent_st>;
  Event record() const;

  const Gpu& gpu_;
  Event origin_;
  double origin_seconds_;
};

}  // namespace reel::cuda
