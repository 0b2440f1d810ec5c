#include <algorithm>
#include <optional>
#include <unordered_map>

#include "reel/core/tensor_memory.h"
#include "reel/graph/graph_ops.h"
#include "reel/graph/passes/passes.h"
#include "reel/graph/passes/rewrite.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

// One element that is 1, however often it is repeated.
bool is_one(const Tensor& constant) {
  if (!constant.defined() || constant.size() == 0) return false;
  const TensorSpec first{.dtype = constant.dtype(), .device = constant.device()};
  for (int64_t axis = 0; axis < constant.ndim(); ++axis) {
    if (constant.shape()[axis] > 1 && constant.strides()[axis] != 0) return false;
  }
  return make_view(constant, first, 0).item<double>() == 1;
}

bool undoes(const Shape& second, const Shape& first) {
  for (int64_t axis = 0; axis < first.ndim(); ++axis) {
    if (first[second[axis]] != axis) return false;
  }
  return !first.empty();
}

}  // namespace

void remove_identities(Graph& graph) {
  const std::vector<Tensor> constants = constants_by_value(graph);
  std::unordered_map<Value, std::pair<Value, Shape>> transposed;  // Each transpose's input and axes.
  // x * 1 is x for every float. x + 0 is not, for x = -0, and stays.
  const auto passed_on = [&](const Node& node) -> std::optional<Value> {
    if (node.op == &prim::transpose) {
      const auto& [source, axes] = transposed[node.inputs[0]];
      return undoes(node.attrs.integers(), axes) ? std::optional(source) : std::nullopt;
    }
    for (const Op* op : {&overwrite_op, &prim::stop_gradient, &prim::contiguous, &prim::reshape, &prim::broadcast_to}) {
      if (node.op == op) return node.inputs[0];
    }
    if (node.op != &prim::multiply) return std::nullopt;
    if (is_one(constants[node.inputs[0]])) return node.inputs[1];
    return is_one(constants[node.inputs[1]]) ? std::optional(node.inputs[0]) : std::nullopt;
  };

  std::vector<Value> replacements = no_replacements(graph);
  rewrite(graph, replacements, [&](const Node& node) {
    if (node.op == &prim::transpose) transposed[node.outputs[0]] = {node.inputs[0], node.attrs.integers()};
    const std::optional<Value> source = passed_on(node);
    if (!source || graph.values[*source].shape != graph.values[node.outputs[0]].shape) return true;
    replacements[node.outputs[0]] = *source;
    return false;
  });
}

}  // namespace reel::graph
