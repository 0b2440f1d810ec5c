// The passes that simplify a graph: they remove calls, dead nodes, identities, constant work and repeated work.

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "reel/autograd/custom_gradient_op.h"
#include "reel/core/backend.h"
#include "reel/core/dispatch.h"
#include "reel/core/error.h"
#include "reel/core/interceptor.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/graph_ops.h"
#include "reel/graph/ir.h"
#include "reel/graph/passes/passes.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

// A table of each value's replacement, in which every value starts as its own.
std::vector<Value> no_replacements(const Graph& graph) {
  std::vector<Value> replacements(graph.values.size());
  std::iota(replacements.begin(), replacements.end(), 0);
  return replacements;
}

// Calls `keep(node)` for each node in order, after replacing the node's inputs. Drops the node if `keep` returns
// false. `keep` may change `replacements`.
void rewrite(Graph& graph, const std::vector<Value>& replacements, const auto& keep) {
  std::vector<Node> kept;
  kept.reserve(graph.nodes.size());
  for (Node& node : graph.nodes) {
    for (Value& input : node.inputs) input = replacements[input];
    if (keep(node)) kept.push_back(std::move(node));
  }
  graph.nodes = std::move(kept);
  for (Value& output : graph.outputs) output = replacements[output];
}

// Appends the constants and nodes of `body` to `graph`, with `inputs` as the body's inputs. Returns the values in
// `graph` that hold the body's outputs.
std::vector<Value> append(Graph& graph, const Graph& body, std::span<const Value> inputs) {
  std::vector<Value> renamed(body.values.size());
  const auto define = [&](Value value) { return renamed[value] = graph.add_value(body.values[value]); };
  for (size_t i = 0; i < inputs.size(); ++i) renamed[body.inputs[i]] = inputs[i];
  for (const auto& [value, tensor] : body.constants) graph.constants.push_back({define(value), tensor});
  for (Node node : body.nodes) {
    for (Value& input : node.inputs) input = renamed[input];
    if (node.op != &checkpoint_op && node.op != &custom_gradient_op) {
      for (Value& output : node.outputs) output = define(output);
      graph.nodes.push_back(std::move(node));
      continue;
    }
    const std::vector<Value> results = node.op == &checkpoint_op
                                           ? append(graph, subgraphs_of(node.attrs)[0], node.inputs)
                                           : std::vector(node.inputs.end() - node.outputs.size(), node.inputs.end());
    for (size_t i = 0; i < results.size(); ++i) renamed[node.outputs[i]] = results[i];
  }
  std::vector<Value> outputs;
  outputs.reserve(body.outputs.size());
  for (const Value output : body.outputs) outputs.push_back(renamed[output]);
  return outputs;
}

bool undoes(const Shape& second, const Shape& first) {
  for (int64_t axis = 0; axis < first.ndim(); ++axis) {
    if (first[second[axis]] != axis) return false;
  }
  return !first.empty();
}

// Constants hold their memory for as long as the graph lives, whereas computed values share the arena.
constexpr size_t largest_constant = size_t{1} << 20;

bool worth_folding(const Graph& graph, const Node& node) {
  if (node.op == &prim::broadcast_to) return true;
  if (node.inputs.empty()) return false;
  // An asynchronous device reports errors late. This node's error would escape the `catch` in fold_constants, and a
  // copy from the device could swallow the error of an earlier kernel.
  const bool is_transfer = node.op == &transfer_op;
  if ((is_transfer || may_fail(graph, node)) && backend_for(graph.values[node.inputs[0]].device).is_asynchronous()) {
    return false;
  }
  if (is_transfer) return true;
  if (node.attrs.has_object()) return false;  // A loop might never end.
  return std::ranges::all_of(node.outputs,
                             [&](Value output) { return graph.values[output].bytes() <= largest_constant; });
}

// Each C++ number in a traced function has become its own constant. Constants with the same bits are merged.
void merge_scalars(const Graph& graph, std::vector<Value>& replacements) {
  std::map<std::tuple<Device::Kind, int, DType, uint64_t>, Value> seen;
  for (const auto& [value, tensor] : graph.constants) {
    if (tensor.ndim() != 0) continue;
    uint64_t bits = 0;
    const Device device = tensor.device();
    backend_for(device).transfer(device, tensor.node().data, Device::cpu(), &bits, tensor.spec().bytes());
    replacements[value] =
        seen.try_emplace({device.kind(), device.ordinal(), tensor.dtype(), bits}, value).first->second;
  }
}

struct SameWork {
  size_t operator()(const Node& node) const {
    auto hash = reinterpret_cast<uint64_t>(node.op);
    for (const Value input : node.inputs) hash = hash_combine(hash, input);
    for (const int64_t word : node.attrs) hash = hash_combine(hash, static_cast<uint64_t>(word));
    return hash;
  }
  bool operator()(const Node& a, const Node& b) const {
    return a.op == b.op && a.inputs == b.inputs && a.attrs == b.attrs;
  }
};

}  // namespace

std::vector<Tensor> constants_by_value(const Graph& graph) {
  std::vector<Tensor> tensors(graph.values.size());
  for (const auto& [value, tensor] : graph.constants) tensors[value] = tensor;
  return tensors;
}

std::optional<double> repeated_number(const Tensor& constant) {
  if (!constant.defined() || constant.size() == 0) return std::nullopt;
  const TensorSpec first{.dtype = constant.dtype(), .device = constant.device()};
  for (int64_t axis = 0; axis < constant.ndim(); ++axis) {
    if (constant.shape()[axis] > 1 && constant.strides()[axis] != 0) return std::nullopt;
  }
  return make_view(constant, first, 0).item<double>();
}

void inline_calls(Graph& graph) {
  const auto is_call = [](const Node& node) { return node.op == &checkpoint_op || node.op == &custom_gradient_op; };
  if (std::ranges::none_of(graph.nodes, is_call)) return;
  Graph flat;
  for (const Value input : graph.inputs) flat.inputs.push_back(flat.add_value(graph.values[input]));
  flat.outputs = append(flat, graph, flat.inputs);
  graph = std::move(flat);
}

void prune(Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const Value output : graph.outputs) needed[output] = true;
  const auto is_dead = [&](const Node& node) {
    return std::ranges::none_of(node.outputs, [&](Value output) { return needed[output]; });
  };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (is_dead(*node)) continue;
    for (const Value input : node->inputs) needed[input] = true;
  }
  std::erase_if(graph.nodes, is_dead);
  std::erase_if(graph.constants, [&](const Constant& constant) { return !needed[constant.value]; });
}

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
    if (repeated_number(constants[node.inputs[0]]) == 1) return node.inputs[1];
    return repeated_number(constants[node.inputs[1]]) == 1 ? std::optional(node.inputs[0]) : std::nullopt;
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

// Every node is a pure function of its inputs: even a random draw has the generator's state among them.
void merge_common_subexpressions(Graph& graph) {
  std::vector<Value> replacements = no_replacements(graph);
  merge_scalars(graph, replacements);
  std::unordered_set<Node, SameWork, SameWork> seen(graph.nodes.size());
  rewrite(graph, replacements, [&](const Node& node) {
    const auto [first, is_new] = seen.insert(node);
    for (size_t i = 0; i < node.outputs.size(); ++i) replacements[node.outputs[i]] = first->outputs[i];
    return is_new;
  });
}

}  // namespace reel::graph
