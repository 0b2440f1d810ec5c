#include "reel/graph/difference.h"

#include <algorithm>
#include <cstring>

#include "reel/core/fail.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/graph_ops.h"

namespace reel::graph {
namespace {

using Difference = std::optional<std::string>;

bool same_kind(const TensorSpec& a, const TensorSpec& b) {
  return a.shape == b.shape && a.dtype == b.dtype && a.device == b.device;
}

bool same_bits(const Tensor& a, const Tensor& b) {
  if (!same_kind(a.spec(), b.spec())) return false;
  if (a.size() == 0 || (a.node().data == b.node().data && a.strides() == b.strides())) return true;
  const auto on_host = [](const Tensor& x) {
    const bool is_ready = x.device() == Device::cpu() && x.spec().is_contiguous();
    return is_ready ? x : copy_as(x, TensorSpec::row_major("trace", x.shape(), x.dtype()));
  };
  return std::memcmp(on_host(a).node().data, on_host(b).node().data, a.spec().bytes()) == 0;
}

// A graph, with the tensor of each value that is a constant or is captured.
struct Recorded {
  explicit Recorded(const Graph& given, std::span<const Tensor> captures = {})
      : graph(given), inputs(std::span(given.inputs).first(given.inputs.size() - captures.size())) {
    for (const auto& [value, tensor] : graph.constants) tensors[value] = &tensor;
    for (size_t i = 0; i < captures.size(); ++i) tensors[graph.inputs[inputs.size() + i]] = &captures[i];
  }

  const Graph& graph;
  std::span<const Value> inputs;
  std::vector<const Tensor*> tensors = std::vector<const Tensor*>(graph.values.size());
};

// The tracer numbers values as it meets them, so two recordings of the same work have the same numbers.
Difference compare_operands(std::string_view user, const Recorded& before, std::span<const Value> old_values,
                            const Recorded& now, std::span<const Value> values) {
  if (!std::ranges::equal(old_values, values)) return message("{} now takes other operands", user);
  for (const Value value : values) {
    const Tensor *old_tensor = before.tensors[value], *tensor = now.tensors[value];
    if (old_tensor == tensor || (old_tensor && tensor && same_bits(*old_tensor, *tensor))) continue;
    if (!old_tensor || !tensor) return message("{} now takes other operands", user);
    if (old_tensor->size() == 1 && same_kind(old_tensor->spec(), tensor->spec())) {
      return message("{} now takes {}, where it took {}", user, *tensor, *old_tensor);
    }
    return message("{} now takes a constant {} with other values", user, tensor->spec());
  }
  return std::nullopt;
}

Difference compare(const Recorded& before, const Recorded& now);

Difference compare_nodes(const Recorded& before, const Node& old_node, const Recorded& now, const Node& node) {
  const std::string_view name = node.op->name;
  if (old_node.op != node.op) return message("it now runs {}, where it ran {}", name, old_node.op->name);
  if (Difference found = compare_operands(name, before, old_node.inputs, now, node.inputs)) return found;
  if (!std::ranges::equal(old_node.attrs, node.attrs))
    return message("{} now has another size, position or option", name);
  if (!is_control_flow(*node.op)) return std::nullopt;
  const std::vector<Graph>&old_bodies = subgraphs_of(old_node.attrs), &bodies = subgraphs_of(node.attrs);
  for (size_t i = 0; i < bodies.size(); ++i) {
    if (Difference found = compare(Recorded(old_bodies[i]), Recorded(bodies[i])))
      return *found + message(", in {}", name);
  }
  return std::nullopt;
}

Difference compare(const Recorded& before, const Recorded& now) {
  const std::vector<Node>&old_nodes = before.graph.nodes, &nodes = now.graph.nodes;
  for (size_t i = 0; i < std::min(old_nodes.size(), nodes.size()); ++i) {
    if (Difference found = compare_nodes(before, old_nodes[i], now, nodes[i])) return found;
  }
  if (old_nodes.size() != nodes.size()) {
    return message("it now runs {} ops, where it ran {}", nodes.size(), old_nodes.size());
  }
  if (!std::ranges::equal(before.inputs, now.inputs)) return "it now uses other tensors or Variables";
  return compare_operands("its result", before, before.graph.outputs, now, now.graph.outputs);
}

}  // namespace

Difference first_difference(const Closure& before, const Closure& now) {
  if (Difference found = compare(Recorded(before.graphs[0], before.captures), Recorded(now.graphs[0], now.captures))) {
    return found;
  }
  const auto [old_variable, variable] =
      std::ranges::mismatch(before.variables, now.variables, {}, &Variable::id, &Variable::id);
  if (variable != now.variables.end()) return message("it now uses another Variable of {}", variable->spec());
  const auto value_of = [](const auto& written) { return written.second; };
  if (!std::ranges::equal(before.modes_written, now.modes_written, {}, value_of, value_of)) {
    return "it now sets a mode otherwise";
  }
  return std::nullopt;
}

Difference difference_beside_replacements(const Closure& before, const Closure& now) {
  const Graph &old_graph = before.graphs[0], &graph = now.graphs[0];
  const auto same_place = [](const Node& a, const Node& b) { return a.op == b.op && a.inputs == b.inputs; };
  const bool same_form = old_graph.inputs == graph.inputs && old_graph.outputs == graph.outputs &&
                         std::ranges::equal(old_graph.values, graph.values, same_kind) &&
                         std::ranges::equal(old_graph.nodes, graph.nodes, same_place);
  return same_form ? compare(Recorded(old_graph), Recorded(graph)) : std::nullopt;
}

}  // namespace reel::graph
