#include "tests/graph/one_graph.h"

#include "reel/graph/function.h"
#include "reel/graph/schedule.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/view.h"

namespace reel::testing {
namespace {

// Every byte starts as 0xff, which is NaN in each float type, so that a read of what was never written shows.
Tensor poisoned(const TensorSpec& spec) {
  const std::vector<uint8_t> bytes(spec.bytes(), spec.dtype == DType::boolean ? 1 : 0xff);
  return from_buffer(bytes.data(), spec.size(), spec.dtype, spec.shape);
}

List run_compiled(const graph::Graph& graph, const List& arguments) {
  const Kernel kernel = graph::compile(graph);
  List held, results;
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  for (const Tensor& x : arguments) inputs.push_back(held.emplace_back(contiguous(x)).node().data);
  outputs.reserve(graph.outputs.size());
  for (const graph::Value y : graph.outputs) {
    outputs.push_back(results.emplace_back(poisoned(graph.values[y])).node().data);
  }
  const Tensor arena = poisoned({.shape = {static_cast<int64_t>(kernel.scratch_bytes) + 256}, .dtype = DType::u8});
  kernel.run({inputs.data(), outputs.data(), arena.node().data});
  return results;
}

}  // namespace

graph::Graph graph_after(std::initializer_list<Pass> passes, const Program& program, const List& arguments,
                         std::source_location caller) {
  graph::Graph graph = graph::Function(graph::trace_function(program, arguments)).bound();
  for (const Pass pass : passes) pass(graph);
  expect_all_close(run_compiled(graph, arguments), program(arguments), caller);
  return graph;
}

std::string ops_of(const graph::Graph& graph) {
  std::string text;
  for (const graph::Node& node : graph.nodes) {
    text.append(text.empty() ? "" : " ").append(node.op->name);
    if (node.op == &fused::norm) text += node.attrs.object<FusedNorm>().summary();
    if (node.op != &fused::loop) continue;
    for (const auto& instruction : node.attrs.object<FusedLoop>().instructions) {
      text.append(text.ends_with("fused") ? "(" : " ").append(instruction.op->name);
    }
    text += ")";
  }
  return text;
}

}  // namespace reel::testing
