// Both graphs are cut out of a joint graph: the trace of the forward pass under a tape, and of the backward pass.

#include "reel/graph/split_gradient.h"

#include <algorithm>
#include <numeric>

#include "reel/autograd/gradient_tape.h"
#include "reel/core/error.h"
#include "reel/core/interceptor.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/passes/passes.h"
#include "reel/graph/regions/statements.h"
#include "reel/graph/schedule.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/shapes.h"

namespace reel::graph {
namespace {

// The inputs are the graph's, and then the gradients of the seeded outputs. The outputs are the graph's, and then those
// of a BackwardGraph. `wanted` covers the graph's inputs and then its outputs.
BackwardGraph joint_graph(const Graph& graph, const Places& tracked, const Places& seeded, const Places& wanted) {
  Specs specs = specs_of(graph, graph.inputs);
  for (size_t i = 0; i < seeded.size(); ++i) {
    if (seeded[i]) specs.push_back(graph.values[graph.outputs[i]]);
  }
  std::vector<Reached> reached;
  const auto both_passes = [&](const std::vector<Tensor>& arguments) {
    const std::span<const Tensor> inputs = std::span(arguments).first(graph.inputs.size());
    GradientTape tape({.watch_variables = false});
    tape.watch(packed(tracked, inputs));
    std::vector<Tensor> outputs = interpret(graph, inputs);
    for (const Tensor& gradient : tape.gradient(packed(seeded, outputs), packed(wanted, joined({inputs, outputs})),
                                                joined({std::span(arguments).subspan(inputs.size())}))) {
      const Reach reach = Reach::of(gradient);
      reached.push_back(reach.is_certain() ? Reached::always : reach.is_possible() ? Reached::by_flag : Reached::never);
      if (reached.back() != Reached::never) outputs.push_back(gradient);
      if (reached.back() == Reached::by_flag) outputs.push_back(reach.flag(gradient.device()));
    }
    return outputs;
  };
  Graph joint = pure_graph(both_passes, specs);
  return {.graph = std::move(joint), .reached = std::move(reached)};
}

bool any_among(std::span<const Value> values, const std::vector<bool>& flags) {
  return std::ranges::any_of(values, [&](Value value) { return flags[value]; });
}

// The values of the forward pass that the backward pass reads, apart from the results. A view, a constant or a pairwise
// value is cheaper to make again than to save.
std::vector<Value> saved_values(const Graph& joint, size_t result_count) {
  const auto flags_of = [&](std::span<const Value> values) {
    std::vector<bool> flags(joint.values.size());
    for (const Value value : values) flags[value] = true;
    return flags;
  };
  const std::vector<bool> is_result = flags_of(std::span(joint.outputs).first(result_count));
  std::vector<bool> varies = flags_of(joint.inputs), for_results = is_result;
  std::vector<bool> for_gradients = flags_of(std::span(joint.outputs).subspan(result_count));
  for (const Node& node : joint.nodes) {
    const bool reads_an_input = any_among(node.inputs, varies);
    for (const Value output : node.outputs) varies[output] = reads_an_input;
  }

  const std::vector<bool> pairwise = find_pairwise(joint);
  std::vector<Value> saved;
  for (auto node = joint.nodes.rbegin(); node != joint.nodes.rend(); ++node) {
    const bool is_forward = any_among(node->outputs, for_results);
    bool is_backward = false;
    for (const Value output : node->outputs) {
      if (!for_gradients[output] || is_result[output]) continue;
      is_backward = !is_forward || node->op->view || !varies[output] || pairwise[output];
      if (!is_backward) saved.push_back(output);
    }
    for (const Value input : node->inputs) {
      if (is_forward) for_results[input] = true;
      if (is_backward) for_gradients[input] = true;
    }
  }
  return saved;
}

Node transposing(Graph& graph, Value value, const Shape& axes) {
  TensorSpec spec = graph.values[value];
  for (int64_t axis = 0; axis < axes.ndim(); ++axis) spec.shape[axis] = graph.values[value].shape[axes[axis]];
  spec.lay_out_row_major();
  return {&prim::transpose, axes, {value}, {graph.add_value(spec)}};
}

// A graph's outputs are row-major. So a value that its kernel lays out otherwise, such as a convolution's channels-last
// result, is saved with its axes in the order of its memory. Neither pass then copies it.
void save_as_laid_out(Graph& forward, size_t result_count) {
  const auto has_many_axes = [&](Value value) { return forward.values[value].ndim() > 2; };
  if (std::ranges::none_of(std::span(forward.outputs).subspan(result_count), has_many_axes)) return;
  const Interceptor::Bypass bypass;
  Graph optimized = forward;
  optimize(optimized);
  if (!device_of(optimized)) return;
  const Specs layouts = output_layouts(optimized);
  for (size_t i = result_count; i < layouts.size(); ++i) {
    if (layouts[i].is_contiguous() || !layouts[i].is_dense()) continue;
    forward.nodes.push_back(transposing(forward, forward.outputs[i], layouts[i].axis_order()));
    forward.outputs[i] = forward.nodes.back().outputs[0];
  }
}

// Makes the nodes that read `value` read an alias of it, which becomes the last output.
void read_through_alias(Graph& graph, Value value) {
  const Value alias = graph.outputs.emplace_back(graph.add_value(TensorSpec(graph.values[value])));
  const auto reads = [&](const Node& node) { return std::ranges::count(node.inputs, value) > 0; };
  const auto first_reader = std::ranges::find_if(graph.nodes, reads);
  for (Node& node : graph.nodes) std::ranges::replace(node.inputs, value, alias);
  graph.nodes.insert(first_reader, {&prim::reshape, graph.values[value].shape, {value}, {alias}});
}

// Adds an input for each of the forward graph's outputs, and makes the nodes read those inputs. If a rule reads a value
// that was not saved, the nodes that compute it stay.
void take_as_inputs(Graph& joint, std::span<const Value> outputs, size_t result_count) {
  std::vector<const Node*> producers(joint.values.size());
  for (const Node& node : joint.nodes) {
    for (const Value output : node.outputs) producers[output] = &node;
  }
  std::vector<Value> renamed(joint.values.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  std::vector<Node> nodes;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Value given = joint.inputs.emplace_back(joint.add_value(TensorSpec(joint.values[outputs[i]])));
    const Node* producer = producers[outputs[i]];
    if (!producer) continue;
    renamed[outputs[i]] = given;
    if (i < result_count || producer->op != &prim::transpose) continue;
    nodes.push_back(transposing(joint, given, inverse_order(producer->attrs.integers())));  // Undoes save_as_laid_out.
    renamed[producer->inputs[0]] = nodes.back().outputs[0];
  }
  for (Node& node : joint.nodes) {
    for (Value& input : node.inputs) input = renamed[input];
    nodes.push_back(std::move(node));
  }
  joint.nodes = std::move(nodes);
  for (Value& output : joint.outputs) output = renamed[output];
}

}  // namespace

Graph pure_graph(const FlatFunction& function, const Specs& inputs) {
  const Interceptor::Bypass bypass;
  std::vector<Tensor> placeholders;
  for (const TensorSpec& spec : inputs) placeholders.push_back(make_placeholder(spec));
  Closure closure = trace_function(function, placeholders);
  bind_last_inputs(closure.graphs[0], closure.captures);
  prune(closure.graphs[0]);
  return std::move(closure.graphs[0]);
}

Places dependent_outputs(const Graph& graph, const Places& chosen) {
  std::vector<bool> depends(graph.values.size());
  for (size_t i = 0, inputs = graph.inputs.size(); i < chosen.size(); ++i) {
    if (chosen[i]) depends[i < inputs ? graph.inputs[i] : graph.outputs[i - inputs]] = true;
  }
  for (const Node& node : graph.nodes) {
    bool is_reached = false;
    for (size_t i = 0; i < node.inputs.size() && !is_reached; ++i) {
      is_reached = depends[node.inputs[i]] && node.op->has_derivative(i);
    }
    for (size_t i = 0; is_reached && i + node.op->auxiliary_outputs < node.outputs.size(); ++i) {
      depends[node.outputs[i]] = is_floating(graph.values[node.outputs[i]].dtype);
    }
  }
  Places outputs;
  outputs.reserve(graph.outputs.size());
  for (const Value output : graph.outputs) outputs.push_back(depends[output]);
  return outputs;
}

Graph forward_graph(const Graph& graph, const Places& tracked) {
  Graph forward;
  try {
    forward = joint_graph(graph, tracked, dependent_outputs(graph, tracked), tracked).graph;
  } catch (const Error&) {
    return graph;  // The error belongs to the backward pass that reaches the rule, if one ever does.
  }
  const std::vector<Value> saved = saved_values(forward, graph.outputs.size());
  forward.inputs.resize(graph.inputs.size());
  forward.outputs.resize(graph.outputs.size());
  forward.outputs.insert(forward.outputs.end(), saved.begin(), saved.end());
  prune(forward);
  save_as_laid_out(forward, graph.outputs.size());
  return forward;
}

BackwardGraph backward_graph(const Graph& forward, const Places& tracked, const Places& seeded, Places wanted) {
  const size_t input_count = forward.inputs.size(), result_count = wanted.size() - input_count;
  Graph probed = forward;
  wanted.resize(input_count + forward.outputs.size());
  for (size_t i = 0; i < result_count; ++i) {
    if (!wanted[input_count + i]) continue;
    read_through_alias(probed, forward.outputs[i]);
    wanted[input_count + i] = false;
    wanted.push_back(true);
  }

  BackwardGraph backward = joint_graph(probed, tracked, seeded, wanted);
  Graph& graph = backward.graph;
  const std::vector<Value> outputs = graph.outputs;
  graph.outputs.erase(graph.outputs.begin(), graph.outputs.begin() + std::ssize(probed.outputs));
  take_as_inputs(graph, std::span(outputs).first(forward.outputs.size()), result_count);
  prune(graph);
  const std::vector<size_t> uses = count_uses(graph);
  for (const Value input : graph.inputs) backward.takes.push_back(uses[input] > 0);
  std::erase_if(graph.inputs, [&](Value input) { return uses[input] == 0; });
  return backward;
}

}  // namespace reel::graph
