// Runs a graph as a kernel.
#pragma once

#include "reel/core/backend.h"
#include "reel/device/cuda/cudnn/graph.h"

namespace reel::cuda::cudnn {

/// How a plan is picked among several. In deterministic mode, the heuristics always pick.
enum class Choice : uint8_t { by_heuristics, by_timing };

/// Returns a kernel with no `run` if cuDNN has no plan. The graph's outputs must be dense.
Kernel graph_kernel(Gpu& gpu, const Graph& graph, Choice choice);

/// Calls `prepare` on a copy of the request. If that returns a kernel, the request takes the copy's layouts. If cuDNN
/// refuses, this notes a fallback and returns no kernel, and the request is unchanged.
Kernel unless_refused(Gpu& gpu, KernelRequest& request, Kernel (*prepare)(Gpu&, KernelRequest&));

}  // namespace reel::cuda::cudnn
