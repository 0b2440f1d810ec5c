// libcuda: streams, events and graphs. All streams share one queue.

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "tests/gpu/emulator/graph.h"
#include "tests/gpu/emulator/state.h"

// NOLINTBEGIN(readability-identifier-naming)
struct CUgraphExec_st {
  std::vector<std::function<void()>> work;
  int64_t depth;
};

struct CUstream_st {
  CUcontext context;
  CUgraph capture = nullptr;
  std::vector<CUgraphNode> frontier = {};  // What the next captured node comes after.
};

struct CUevent_st {
  int64_t after = 0;  // How much work had been queued when it was recorded.
  int64_t time = 0;
  CUstream captured_on = nullptr;
  std::vector<CUgraphNode> frontier;
};
// NOLINTEND(readability-identifier-naming)

namespace emulator {
namespace {

struct Condition {
  CUgraph graph;
  unsigned value = 0;
};

struct Queue {
  void run_until(int64_t count) {
    for (; done < count; ++done, work.pop_front()) work.front()();
  }
  int64_t end() const { return done + std::ssize(work); }

  std::deque<std::function<void()>> work;
  int64_t done = 0;
  int64_t time = 0;  // In milliseconds, when all the work is done. Each piece takes one.
  std::deque<Condition> conditions;
  Counts counts;
};

Queue& queue() {
  static auto* const instance = new Queue;
  return *instance;
}

void run_all(const std::vector<std::function<void()>>& work) {
  for (const auto& piece : work) piece();
}

CUstream_st& usable(CUstream stream) {
  if (!stream) misuse("work went to the default stream");
  if (stream->context != &current_context()) misuse("a stream is used in another context than its own");
  return *stream;
}

}  // namespace

void drain() { queue().run_until(queue().end()); }

void set_condition(unsigned long long handle, unsigned value) { queue().conditions.at(handle).value = value; }

void enqueue(CUstream stream, std::function<void()> work) {
  const auto lock = lock_driver();
  if (CUgraph graph = usable(stream).capture) {
    stream->frontier = {graph->add(std::move(work), stream->frontier)};
    return;
  }
  ++queue().time;
  ++queue().counts.launches;
  queue().work.push_back(std::move(work));
  queue().run_until(queue().end() - 1024);  // A real queue has an end too.
}

}  // namespace emulator

using namespace emulator;

void reel_emulator_counts(Counts* counts) {
  const auto lock = lock_driver();
  *counts = queue().counts;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  *stream = new CUstream_st{&current_context()};
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  const auto lock = lock_driver();
  event->captured_on = usable(stream).capture ? stream : nullptr;
  event->after = queue().end();
  event->time = queue().time;
  event->frontier = stream->frontier;
  return CUDA_SUCCESS;
}

// An event of a capture draws the stream that waits for it into that capture.
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  const auto lock = lock_driver();
  CUgraph graph = event->captured_on ? event->captured_on->capture : nullptr;
  if (usable(stream).capture && stream->capture != graph) return CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
  if (!graph) return event->captured_on ? CUDA_ERROR_CAPTURED_EVENT : CUDA_SUCCESS;
  if (!std::exchange(stream->capture, graph)) graph->forks.push_back(stream);
  for (CUgraphNode node : event->frontier) {
    if (std::ranges::count(stream->frontier, node) == 0) stream->frontier.push_back(node);
  }
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  const auto lock = lock_driver();
  if (event->captured_on) misuse("the host waits for a stream that captures");
  ++queue().counts.waits;
  queue().run_until(event->after);
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  const auto lock = lock_driver();
  return queue().done < event->after ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  *milliseconds = static_cast<float>(end->time - start->time);
  return cuEventQuery(end);
}

CUresult cuStreamSynchronize(CUstream stream) {
  CUevent_st end;
  cuEventRecord(&end, stream);
  return cuEventSynchronize(&end);
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode* /*dependencies*/,
                                     const CUgraphEdgeData* /*edges*/, size_t /*count*/, CUstreamCaptureMode /*mode*/) {
  return std::exchange(usable(stream).capture, graph) ? CUDA_ERROR_ILLEGAL_STATE : CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  const auto lock = lock_driver();
  ++queue().counts.captures;
  return cuStreamBeginCaptureToGraph(stream, new CUgraph_st, nullptr, nullptr, 0, mode);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  *graph = std::exchange(usable(stream).capture, nullptr);
  if (!*graph) return CUDA_ERROR_ILLEGAL_STATE;
  (*graph)->ends = std::exchange(stream->frontier, {});
  for (CUstream fork : std::exchange((*graph)->forks, {})) {
    fork->capture = nullptr;
    fork->frontier.clear();
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* /*id*/, CUgraph* graph,
                                const CUgraphNode** nodes, const CUgraphEdgeData** edges, size_t* count) {
  *graph = usable(stream).capture;
  *status = *graph ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  *nodes = stream->frontier.data();
  *edges = nullptr;
  *count = stream->frontier.size();
  return CUDA_SUCCESS;
}

CUresult cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode* nodes, const CUgraphEdgeData* /*edges*/,
                                           size_t count, unsigned flags) {
  if (!usable(stream).capture) return CUDA_ERROR_ILLEGAL_STATE;
  if (flags != CU_STREAM_SET_CAPTURE_DEPENDENCIES) misuse("adding to a capture's dependencies is not emulated");
  stream->frontier.assign(nodes, nodes + count);
  return CUDA_SUCCESS;
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* handle, CUgraph graph, CUcontext /*context*/,
                                        unsigned value, unsigned /*flags*/) {
  const auto lock = lock_driver();
  *handle = queue().conditions.size();
  queue().conditions.push_back({graph, value});
  return CUDA_SUCCESS;
}

CUresult cuGraphAddNode(CUgraphNode* added, CUgraph graph, const CUgraphNode* dependencies,
                        const CUgraphEdgeData* /*edges*/, size_t count, CUgraphNodeParams* description) {
  struct Bodies {
    std::array<CUgraph_st, 2> graphs;
    std::array<CUgraph, 2> handles{&graphs[0], &graphs[1]};
  };
  const auto lock = lock_driver();
  CUDA_CONDITIONAL_NODE_PARAMS& node = description->conditional;
  const bool loops = node.type == CU_GRAPH_COND_TYPE_WHILE;
  Condition& condition = queue().conditions.at(node.handle);
  // A handle serves one node, of the graph that it was made for.
  if (description->type != CU_GRAPH_NODE_TYPE_CONDITIONAL || std::exchange(condition.graph, nullptr) != graph ||
      node.ctx != &current_context() || node.size > (loops ? 1 : 2)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const auto bodies = std::make_shared<Bodies>();
  node.phGraph_out = bodies->handles.data();
  const auto run = [bodies, loops, &condition] {
    if (!loops) return run_all(bodies->graphs[condition.value ? 0 : 1].in_worst_order());
    for (const auto body = bodies->graphs[0].in_worst_order(); condition.value;) run_all(body);
  };
  *added = graph->add(run, {dependencies, dependencies + count});
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  if (refuses("graphs")) return CUDA_ERROR_NOT_SUPPORTED;
  *executable = new CUgraphExec_st{graph->in_worst_order(), graph->depth()};
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  delete executable;
  return CUDA_SUCCESS;
}

// A graph takes as long as its longest path; and two milliseconds more to start, if it has branches.
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  const auto lock = lock_driver();
  const auto& [work, depth] = *executable;
  enqueue(stream, [copy = work] { run_all(copy); });
  queue().time += depth - 1 + (depth < std::ssize(work) ? 2 : 0);
  Counts& counts = queue().counts;
  --counts.launches;
  ++counts.graph_launches;
  counts.graph_nodes += std::ssize(work);
  counts.graph_depth += depth;
  return CUDA_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
