#include "reel/device/cuda/runtime/capture.h"

#include <exception>
#include <map>
#include <mutex>
#include <utility>

namespace reel::cuda {
namespace {

constinit thread_local CUstream capturing = nullptr;
constinit thread_local int depth = 0;  // Of captures within captures.

// Other threads may go on using the GPU, and a library may allocate.
constexpr CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;

using Graph = std::shared_ptr<CUgraph_st>;

// An idle stream of the current context. None is ever destroyed, since a library's handle may still name it.
std::shared_ptr<CUstream_st> borrow_stream() {
  static auto& mutex = *new std::mutex;
  static auto& idle = *new std::multimap<CUcontext, CUstream>;
  CUcontext context = nullptr;
  REEL_DRIVER(cuCtxGetCurrent, &context);
  CUstream stream = nullptr;
  if (const std::scoped_lock lock(mutex); idle.contains(context)) stream = idle.extract(context).mapped();
  if (!stream) REEL_DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return {stream, [context](CUstream done) {
            const std::scoped_lock lock(mutex);
            idle.emplace(context, done);
          }};
}

// Records `launches` into `body`, which its node owns, or else into a new graph, which it gives.
Graph record(const Launches& launches, CUgraph body = nullptr) {
  const std::shared_ptr<CUstream_st> borrowed = borrow_stream();
  CUstream stream = borrowed.get();
  if (body) {
    REEL_DRIVER(cuStreamBeginCaptureToGraph, stream, body, nullptr, nullptr, 0, mode);
  } else {
    REEL_DRIVER(cuStreamBeginCapture, stream, mode);
  }

  CUstream outer = std::exchange(capturing, stream);
  ++depth;
  std::exception_ptr failure;
  try {
    launches();
  } catch (...) {
    failure = std::current_exception();  // The capture has to be ended all the same.
  }
  capturing = outer;
  --depth;

  CUgraph recorded = nullptr;  // It stays null if the capture was spoilt: the driver has then freed the graph.
  const CUresult result = REEL_TRY_DRIVER(cuStreamEndCapture, stream, &recorded);
  Graph graph;
  if (recorded && !body) graph.reset(recorded, [](CUgraph done) { REEL_TRY_DRIVER(cuGraphDestroy, done); });
  if (failure) std::rethrow_exception(failure);
  check(result, "cuStreamEndCapture");
  return graph;
}

// The graph that is being recorded, and the nodes that the next one comes after.
struct Frontier {
  Frontier() {
    CUstreamCaptureStatus status{};
    REEL_DRIVER(cuStreamGetCaptureInfo, capturing, &status, nullptr, &graph, &nodes, &edges, &count);
  }

  CUgraph graph = nullptr;
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  size_t count = 0;
};

}  // namespace

CUstream capturing_stream() { return capturing; }

bool capturing_conditional() { return depth > 1; }

Executable capture(const Launches& launches) {
  const Graph graph = record(launches);
  CUgraphExec executable = nullptr;
  REEL_DRIVER(cuGraphInstantiateWithFlags, &executable, graph.get(), 0);
  return {executable, [](CUgraphExec done) { REEL_TRY_DRIVER(cuGraphExecDestroy, done); }};
}

CUgraphConditionalHandle make_condition(CUcontext context) {
  CUgraphConditionalHandle condition = 0;
  REEL_DRIVER(cuGraphConditionalHandleCreate, &condition, Frontier().graph, context, 0, 0);
  return condition;
}

void capture_conditional(CUcontext context, CUgraphConditionalHandle condition, CUgraphConditionalNodeType type,
                         std::span<const Launches> bodies) {
  CUgraphNodeParams description{};
  description.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  description.conditional = {
      .handle = condition, .type = type, .size = static_cast<unsigned>(bodies.size()), .ctx = context};
  const Frontier frontier;
  CUgraphNode node = nullptr;
  REEL_DRIVER(cuGraphAddNode, &node, frontier.graph, frontier.nodes, frontier.edges, frontier.count, &description);
  REEL_DRIVER(cuStreamUpdateCaptureDependencies, capturing, &node, nullptr, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  for (size_t i = 0; i < bodies.size(); ++i) record(bodies[i], description.conditional.phGraph_out[i]);
}

}  // namespace reel::cuda
