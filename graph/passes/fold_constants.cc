#include <algorithm>

#include "reel/core/dispatch.h"
#include "reel/core/error.h"
#include "reel/core/interceptor.h"
#include "reel/graph/passes/passes.h"
#include "reel/graph/passes/rewrite.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

// A graph holds its constants for good, while the memory of what it computes is used again.
constexpr size_t largest_constant = size_t{1} << 20;

bool worth_folding(const Graph& graph, const Node& node) {
  if (node.op == &prim::broadcast_to) return true;
  if (node.inputs.empty()) return false;
  const bool on_host = graph.values[node.inputs[0]].device == Device::cpu();
  if (node.op == &transfer_op) return on_host;
  if (!on_host && may_fail(graph, node)) return false;  // The error would come later, where it cannot be caught.
  if (node.attrs.has_object()) return false;            // A loop might never end.
  return std::ranges::all_of(node.outputs,
                             [&](Value output) { return graph.values[output].bytes() <= largest_constant; });
}

}  // namespace

void fold_constants(Graph& graph) {
  const Interceptor::Bypass bypass;
  std::vector<Tensor> known = constants_by_value(graph);
  rewrite(graph, no_replacements(graph), [&](const Node& node) {
    if (!std::ranges::all_of(node.inputs, [&](Value input) { return known[input].defined(); }) ||
        !worth_folding(graph, node))
      return true;
    Tensors inputs;
    for (const Value input : node.inputs) inputs.push_back(known[input]);
    Tensors results;
    try {
      results = with_call(*node.op, inputs, node.attrs, [](const Call& call) { return dispatch(call); });
    } catch (const std::exception&) {
      return true;  // The error belongs to the call that reaches the node, if one ever does.
    }
    for (size_t i = 0; i < results.size(); ++i) {
      known[node.outputs[i]] = results[i];
      graph.constants.push_back({node.outputs[i], results[i]});
    }
    return false;
  });
}

}  // namespace reel::graph
