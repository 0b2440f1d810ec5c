#include "reel/graph/ir.h"

#include "reel/core/dispatch.h"
#include "reel/core/interceptor.h"
#include "reel/graph/graph_ops.h"
#include "reel/graph/regions/region.h"

namespace reel::graph {

void bind_last_inputs(Graph& graph, std::span<const Tensor> tensors) {
  const size_t first = graph.inputs.size() - tensors.size();
  for (size_t i = 0; i < tensors.size(); ++i) graph.constants.push_back({graph.inputs[first + i], tensors[i]});
  graph.inputs.resize(first);
}

std::optional<Device> device_of(const Graph& graph) {
  std::optional<Device> found;
  const auto agrees = [&](Value value) {
    const Device device = graph.values[value].device;
    return std::exchange(found, device).value_or(device) == device;
  };
  if (!std::ranges::all_of(graph.outputs, agrees)) return std::nullopt;
  for (const Node& node : graph.nodes) {
    if (!std::ranges::all_of(node.inputs, agrees) || !std::ranges::all_of(node.outputs, agrees)) return std::nullopt;
    if (!is_control_flow(*node.op)) continue;
    for (const Graph& body : subgraphs_of(node.attrs)) {
      if (!body.outputs.empty() && device_of(body) != found) return std::nullopt;
    }
  }
  return found.value_or(Device::cpu());
}

bool may_fail(const Graph& graph, const Node& node) {
  if (node.op == &region_op) return node.attrs.object<Region>().may_fail;
  if (node.op->checks_values) return !(node.op->elementwise && is_floating(graph.values[node.outputs[0]].dtype));
  if (is_while_gradient(*node.op)) return true;  // It allocates its carries as it runs.
  if (!is_control_flow(*node.op)) return false;
  for (const Graph& body : subgraphs_of(node.attrs)) {
    for (const Node& inner : body.nodes) {
      if (may_fail(body, inner)) return true;
    }
  }
  return false;
}

std::vector<size_t> count_uses(const Graph& graph) {
  std::vector<size_t> uses(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const Value input : node.inputs) ++uses[input];
  }
  for (const Value output : graph.outputs) ++uses[output];
  return uses;
}

std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> inputs) {
  std::vector<Tensor> values(graph.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = inputs[i];
  for (const auto& [value, tensor] : graph.constants) values[value] = tensor;

  std::vector<size_t> uses_left = count_uses(graph);
  const auto use = [&](Value value) { return --uses_left[value] == 0 ? std::move(values[value]) : values[value]; };
  for (const Node& node : graph.nodes) {
    const inspection::OriginScope origin(node.origin);
    Tensors operands;
    for (const Value input : node.inputs) operands.push_back(use(input));
    // Unrolling shows a tape each iteration, so its backward pass need not run the loop again to count them.
    const bool unroll = node.op == &while_op && !Interceptor::any_keeps_ops();
    Tensors results = with_call(*node.op, operands, node.attrs,
                                [&](const Call& call) { return unroll ? call.op.decompose(call) : dispatch(call); });
    for (size_t i = 0; i < results.size(); ++i) {
      if (uses_left[node.outputs[i]] > 0) values[node.outputs[i]] = std::move(results[i]);
    }
  }

  std::vector<Tensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Value output : graph.outputs) Interceptor::announce_constant(outputs.emplace_back(use(output)));
  return outputs;
}

}  // namespace reel::graph
