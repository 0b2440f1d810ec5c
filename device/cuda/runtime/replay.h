// Running a compiled graph as one CUDA graph.
#pragma once

#include <vector>

#include "reel/core/backend.h"
#include "reel/device/cuda/runtime/gpu.h"

namespace reel::cuda {

/// See Backend::for_replay.
Kernel replayed_as_one_launch(Gpu& gpu, Kernel graph, const std::vector<GraphBuffer>& buffers);

/// Whether this thread is in the first run of a replayed graph. That run is not captured, so kernels may tune
/// themselves in it.
bool is_rehearsal();

}  // namespace reel::cuda
