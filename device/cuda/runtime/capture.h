// Recording a thread's launches as a CUDA graph, without running them.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "reel/core/backend.h"
#include "reel/device/cuda/runtime/driver.h"

namespace reel::cuda {

/// The stream that records this thread's work, or null.
CUstream capturing_stream();

/// Whether this thread is recording the body of a conditional node.
bool capturing_conditional();

using Launches = std::function<void()>;

/// A graph that is ready to launch.
struct Executable {
  std::shared_ptr<CUgraphExec_st> graph;
  std::vector<std::function<void()>> tasks;  ///< For Gpu::run_aside, at each launch.
};

/// Whether a graph's nodes wait only for their prerequisites, or each for the one before it.
enum class Branches : uint8_t { side_by_side, in_a_row };

/// Captures `launches` without running them. Throws if `launches` throws, or does something that a CUDA graph cannot
/// hold.
Executable capture(const Launches& launches, Branches branches);

/// Records Backend::run_side_by_side. Returns false, and does nothing, unless a graph is being captured with
/// Branches::side_by_side.
bool capture_side_by_side(const Prerequisites& prerequisites, const std::function<void(size_t)>& action);

// Call the next three functions only during a capture.

/// Adds to Executable::tasks. The body of a conditional node cannot have tasks.
void capture_task(std::function<void()> task);

/// A condition for one node of the graph that is being recorded. A kernel sets it with cudaGraphSetConditional.
CUgraphConditionalHandle make_condition(CUcontext context);

/// Records a conditional node. An IF node has two bodies, of which the second is its "else". A WHILE node has one body.
void capture_conditional(CUcontext context, CUgraphConditionalHandle condition, CUgraphConditionalNodeType type,
                         std::span<const Launches> bodies);

}  // namespace reel::cuda
