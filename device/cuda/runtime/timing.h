// Timing a GPU's work by events.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "reel/device/cuda/runtime/gpu.h"

namespace reel::cuda {

using Event = std::shared_ptr<CUevent_st>;

/// An event that is reached when the work so far is done.
Event record_event(const Gpu& gpu);

/// Both must have been reached.
double seconds_between(const Event& first, const Event& last);

/// Which of `count` ways to do the same work takes the least time, or none if `launch` throws for each. It launches
/// each a few times, and waits for the GPU.
std::optional<size_t> find_fastest(const Gpu& gpu, size_t count, const std::function<void(size_t)>& launch);

}  // namespace reel::cuda
