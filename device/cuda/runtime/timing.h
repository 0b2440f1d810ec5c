// Timing a GPU's work by events.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "reel/core/backend.h"
#include "reel/device/cuda/runtime/gpu.h"

namespace reel::cuda {

using Event = std::shared_ptr<CUevent_st>;

/// An event that is reached when the work so far is done.
Event record_event(const Gpu& gpu);

/// Both events must have been reached.
double seconds_between(const Event& first, const Event& last);

/// Returns the fastest of `count` ways to do the same work, or nothing if `launch` throws for all of them. It launches
/// each a few times, and waits for the GPU.
std::optional<size_t> find_fastest(const Gpu& gpu, size_t count, const std::function<void(size_t)>& launch);

class Stopwatch {
 public:
  /// A Stopwatch times kernels on the host's clock, without waiting for them. The constructor waits for the stream
  /// once, to relate the GPU's clock to the host's.
  explicit Stopwatch(const Gpu& gpu);

  /// Backend::timed.
  std::function<Backend::Interval()> timed(const Backend::Action& action) const;

 private:
  const Gpu& gpu_;
  Event origin_;
  double origin_seconds_;
};

}  // namespace reel::cuda
