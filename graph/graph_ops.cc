#include "reel/graph/graph_ops.h"

#include "reel/autograd/gradient_tape.h"
#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"

namespace reel::graph {

Closure trace_bodies(const Op& op, std::span<const FlatFunction> bodies, std::span<const Tensor> arguments) {
  Closure closure = trace_functions(bodies, arguments);
  if (closure.initializes_variables) {
    fail("{}: the body constructs a Variable that outlives it; construct it beforehand", op.name);
  }
  if (!closure.modes_written.empty()) {
    fail("{}: the body sets the mode '{}', which a graph cannot do conditionally; set it outside", op.name,
         closure.modes_written[0].first.name());
  }
  return closure;
}

std::vector<Tensor> dispatch_with_graphs(const Op& op, std::span<const Tensor> inputs, const Attrs& words,
                                         std::vector<Graph> graphs) {
  const Attrs attrs(words, std::make_shared<Subgraphs>(std::move(graphs)));
  const Tensors results = dispatch_all(op, inputs, attrs);
  return {results.begin(), results.end()};
}

const std::vector<Graph>& require_subgraphs(const Call& call, size_t count) {
  if (!call.attrs.has_object() || subgraphs_of(call.attrs).size() != count) {
    fail("{}: it must have {} graphs", call.op.name, count);
  }
  return subgraphs_of(call.attrs);
}

Specs specs_of(const Graph& graph, std::span<const Value> values) {
  Specs specs;
  for (const Value value : values) specs.emplace_back(graph.values[value]).lay_out_row_major();
  return specs;
}

Specs input_specs(const Call& call, size_t first) {
  Specs specs;
  for (const Tensor* input : call.inputs.subspan(first)) specs.emplace_back(input->spec()).lay_out_row_major();
  return specs;
}

void require_alike(std::string_view caller, std::string_view what, std::span<const TensorSpec> a,
                   std::span<const TensorSpec> b) {
  if (a.size() != b.size()) fail("{}: {}: {} tensors against {}", caller, what, a.size(), b.size());
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i].shape != b[i].shape || a[i].dtype != b[i].dtype) fail("{}: {}: {} against {}", caller, what, a[i], b[i]);
    if (a[i].device != b[i].device) fail("{}: {}: {} on {} against {}", caller, what, a[i], a[i].device, b[i].device);
  }
}

std::vector<Tensor> pull_back(const Graph& graph, std::vector<Tensor> inputs, std::span<const Tensor> output_gradients,
                              std::span<const size_t> wanted) {
  std::vector<Tensor> sources;
  for (const size_t i : wanted) sources.push_back(inputs[i] = alias(inputs[i]));
  GradientTape tape({.watch_variables = false});
  tape.watch(sources);
  const std::vector<Tensor> outputs = interpret(graph, inputs);
  std::vector<Tensor> targets, seeds;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!output_gradients[i].defined()) continue;
    targets.push_back(outputs[i]);
    seeds.push_back(output_gradients[i]);
  }
  return tape.gradient(targets, sources, seeds);
}

CarriedGradients::CarriedGradients(const Vjp& v, size_t first_input, size_t first_output, size_t count)
    : first_carry(first_input), carry_count(count) {
  for (size_t i = first_input; i < v.input_count(); ++i) {
    const bool is_carry = i < first_input + count;
    if (is_carry ? !is_floating(v.input(i).dtype()) : !v.wants(i)) continue;
    const Tensor given = is_carry ? v.grad(first_output + i - first_input) : Tensor();
    positions.push_back(i);
    initial.push_back(given.defined() ? given : zeros_like(v.input(i)));
  }
}

std::vector<Tensor> CarriedGradients::step(const Graph& body, std::vector<Tensor> inputs,
                                           std::vector<Tensor> y_gradients, std::span<const Tensor> carried,
                                           std::vector<size_t> also_wanted) const {
  const size_t ys = y_gradients.size();
  const size_t others = also_wanted.size();
  y_gradients.resize(ys + carry_count);
  for (size_t i = 0; i < positions.size(); ++i) {
    if (positions[i] < first_carry + carry_count) y_gradients[ys + positions[i] - first_carry] = carried[i];
    also_wanted.push_back(positions[i]);
  }
  std::vector<Tensor> gradients = pull_back(body, std::move(inputs), y_gradients, also_wanted);
  for (size_t i = 0; i < positions.size(); ++i) {
    if (positions[i] >= first_carry + carry_count) gradients[others + i] += carried[i];
  }
  return gradients;
}

}  // namespace reel::graph
