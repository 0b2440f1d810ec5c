#include "reel/device/cuda/runtime/capture.h"

#include <exception>
#include <map>
#include <mutex>
#include <set>
#include <unordered_set>
#include <utility>
#include <vector>

namespace reel::cuda {
namespace {

constinit thread_local CUstream capturing = nullptr;
constinit thread_local int depth = 0;  // How deeply captures are nested.
constinit thread_local Branches capturing_branches = Branches::in_a_row;
thread_local std::vector<std::function<void()>> captured_tasks;

// Other threads may go on using the GPU, and a library may allocate.
constexpr CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;

using Graph = std::shared_ptr<CUgraph_st>;

// Returns an idle stream of the current context. No stream is ever destroyed, since a library's handle may still refer
// to it.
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

// Records `launches` into `body`, which a conditional node owns. Without a body, records them into a new graph and
// returns that graph.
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

  CUgraph recorded = nullptr;  // Stays null if the capture was invalidated. The driver has then freed the graph.
  const CUresult result = REEL_TRY_DRIVER(cuStreamEndCapture, stream, &recorded);
  Graph graph;
  if (recorded && !body) graph.reset(recorded, [](CUgraph done) { REEL_TRY_DRIVER(cuGraphDestroy, done); });
  if (failure) std::rethrow_exception(failure);
  check(result, "cuStreamEndCapture");
  return graph;
}

// The graph that is being recorded, and the nodes that the next one comes after.
struct Frontier {
  static Frontier now() {
    CUstreamCaptureStatus status{};
    CUgraph graph = nullptr;
    const CUgraphNode* nodes = nullptr;
    const CUgraphEdgeData* edges = nullptr;
    size_t count = 0;
    REEL_DRIVER(cuStreamGetCaptureInfo, capturing, &status, nullptr, &graph, &nodes, &edges, &count);
    return {
        graph, {nodes, nodes + count}, edges ? std::vector(edges, edges + count) : std::vector<CUgraphEdgeData>(count)};
  }

  // The union of the frontiers at the given positions.
  static Frontier after_all(const std::vector<Frontier>& frontiers, const std::vector<size_t>& positions) {
    Frontier all;
    std::unordered_set<CUgraphNode> seen;
    for (const size_t position : positions) {
      const Frontier& one = frontiers[position];
      for (size_t i = 0; i < one.nodes.size(); ++i) {
        if (!seen.insert(one.nodes[i]).second) continue;
        all.nodes.push_back(one.nodes[i]);
        all.edges.push_back(one.edges[i]);
      }
    }
    return all;
  }

  void resume() {
    REEL_DRIVER(cuStreamUpdateCaptureDependencies, capturing, nodes.data(), edges.data(), nodes.size(),
                CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  }

  CUgraph graph = nullptr;
  std::vector<CUgraphNode> nodes;
  std::vector<CUgraphEdgeData> edges;
};

}  // namespace

CUstream capturing_stream() { return capturing; }

bool capturing_conditional() { return depth > 1; }

Executable capture(const Launches& launches, Branches branches) {
  capturing_branches = branches;
  captured_tasks.clear();
  const Graph graph = record(launches);
  CUgraphExec instance = nullptr;
  REEL_DRIVER(cuGraphInstantiateWithFlags, &instance, graph.get(), 0);
  return {{instance, [](CUgraphExec done) { REEL_TRY_DRIVER(cuGraphExecDestroy, done); }},
          std::exchange(captured_tasks, {})};
}

void capture_task(std::function<void()> task) { captured_tasks.push_back(std::move(task)); }

bool capture_side_by_side(const Prerequisites& prerequisites, const std::function<void(size_t)>& action) {
  if (!capturing || capturing_branches != Branches::side_by_side) return false;
  const Frontier start = Frontier::now();
  std::vector<Frontier> ends;
  std::set<size_t> leaves;
  for (size_t i = 0; i < prerequisites.size(); ++i) {
    (prerequisites[i].empty() ? Frontier(start) : Frontier::after_all(ends, prerequisites[i])).resume();
    action(i);
    ends.push_back(Frontier::now());
    for (const size_t earlier : prerequisites[i]) leaves.erase(earlier);
    leaves.insert(i);
  }
  Frontier::after_all(ends, {leaves.begin(), leaves.end()}).resume();
  return true;
}

CUgraphConditionalHandle make_condition(CUcontext context) {
  CUgraphConditionalHandle condition = 0;
  REEL_DRIVER(cuGraphConditionalHandleCreate, &condition, Frontier::now().graph, context, 0, 0);
  return condition;
}

void capture_conditional(CUcontext context, CUgraphConditionalHandle condition, CUgraphConditionalNodeType type,
                         std::span<const Launches> bodies) {
  CUgraphNodeParams description{};
  description.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  description.conditional = {
      .handle = condition, .type = type, .size = static_cast<unsigned>(bodies.size()), .ctx = context};
  const Frontier last = Frontier::now();
  CUgraphNode node = nullptr;
  REEL_DRIVER(cuGraphAddNode, &node, last.graph, last.nodes.data(), last.edges.data(), last.nodes.size(), &description);
  Frontier{last.graph, {node}, {CUgraphEdgeData{}}}.resume();
  for (size_t i = 0; i < bodies.size(); ++i) record(bodies[i], description.conditional.phGraph_out[i]);
}

}  // namespace reel::cuda
