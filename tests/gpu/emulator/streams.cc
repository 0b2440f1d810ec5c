// libcuda: streams, events and graphs. All streams share one queue, and a graph is a list in the order of capture.

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "tests/gpu/emulator/state.h"

// NOLINTBEGIN(readability-identifier-naming)
struct CUgraph_st {
  void run() const {
    for (const auto& node : nodes) node();
  }

  std::vector<std::function<void()>> nodes;
  std::map<CUstream, bool> forks;  // The other streams that capture it, and whether each has been joined since.
  bool awaits_dependency = false;  // A node was added by hand, and the capture does not yet come after it.
};

struct CUgraphExec_st {
  std::shared_ptr<const CUgraph_st> graph;
};

struct CUstream_st {
  CUcontext context;
  CUgraph capture = nullptr;
};

struct CUevent_st {
  int64_t after = 0;  // How much work had been queued when it was recorded.
  CUstream captured_on = nullptr;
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
  std::deque<Condition> conditions;
  Counts counts;
};

Queue& queue() {
  static auto* const instance = new Queue;
  return *instance;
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
    if (graph->awaits_dependency) misuse("a captured node does not depend on the conditional one before it");
    if (graph->forks.contains(stream)) graph->forks[stream] = false;
    return graph->nodes.push_back(std::move(work));
  }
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
  return CUDA_SUCCESS;
}

// An event of a capture draws the stream that waits for it into that capture.
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  const auto lock = lock_driver();
  CUgraph graph = event->captured_on ? event->captured_on->capture : nullptr;
  if (usable(stream).capture && stream->capture != graph) return CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
  if (!graph) return event->captured_on ? CUDA_ERROR_CAPTURED_EVENT : CUDA_SUCCESS;
  if (!std::exchange(stream->capture, graph)) graph->forks[stream] = false;
  if (graph->forks.contains(event->captured_on)) graph->forks[event->captured_on] = true;
  return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
  enqueue(stream, [=] { function(argument); });
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  const auto lock = lock_driver();
  if (event->captured_on) misuse("the host waits for a stream that captures");
  ++queue().counts.waits;
  queue().run_until(event->after);
  return CUDA_SUCCESS;
}

// Each piece of work takes a millisecond.
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  const auto lock = lock_driver();
  *milliseconds = static_cast<float>(end->after - start->after);
  return queue().done < end->after ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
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
  for (const auto& [fork, joined] : std::exchange((*graph)->forks, {})) {
    if (!joined) misuse("a capture ends with work on another stream that it has not waited for");
    fork->capture = nullptr;
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* /*id*/, CUgraph* graph,
                                const CUgraphNode** /*nodes*/, const CUgraphEdgeData** /*edges*/, size_t* count) {
  *graph = usable(stream).capture;
  *status = *graph ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  *count = 0;
  return CUDA_SUCCESS;
}

CUresult cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode* /*nodes*/, const CUgraphEdgeData* /*edges*/,
                                           size_t /*count*/, unsigned /*flags*/) {
  usable(stream).capture->awaits_dependency = false;
  return CUDA_SUCCESS;
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* handle, CUgraph graph, CUcontext /*context*/,
                                        unsigned value, unsigned /*flags*/) {
  const auto lock = lock_driver();
  *handle = queue().conditions.size();
  queue().conditions.push_back({graph, value});
  return CUDA_SUCCESS;
}

CUresult cuGraphAddNode(CUgraphNode* /*node*/, CUgraph graph, const CUgraphNode* /*dependencies*/,
                        const CUgraphEdgeData* /*edges*/, size_t /*count*/, CUgraphNodeParams* description) {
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
  graph->awaits_dependency = true;
  graph->nodes.emplace_back([bodies, loops, &condition] {
    if (!loops) return bodies->graphs[condition.value ? 0 : 1].run();
    while (condition.value) bodies->graphs[0].run();
  });
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st{std::make_shared<CUgraph_st>(*graph)};
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  delete executable;
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  const auto lock = lock_driver();
  enqueue(stream, [graph = executable->graph] { graph->run(); });
  --queue().counts.launches;
  ++queue().counts.graph_launches;
  return CUDA_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
