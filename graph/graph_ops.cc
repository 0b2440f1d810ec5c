#include "reel/graph/graph_ops.h"

#include <algorithm>

#include "reel/autograd/gradient_tape.h"
#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/rules.h"

namespace reel::graph {
namespace {

// For each input of a loop, whether the gradients of the loop's outputs can reach it in any number of steps.
std::vector<bool> reachable_inputs(const Vjp& v, size_t first_carry, size_t carry_count) {
  const Graph& body = subgraphs_of(v.attrs())[0];
  std::vector<bool> reached(body.values.size()), carried(carry_count);
  const size_t ys = body.outputs.size() - carry_count;
  for (size_t i = 0; i < v.output_count(); ++i) {
    if (!v.grad(i).defined()) continue;
    if (i < ys) reached[body.outputs[i]] = true;
    if (i >= ys) carried[(i - ys) % carry_count] = true;  // The output is a final carry or a carry's history.
  }
  const auto passes_on = [&](Value value) { return reached[value] && is_floating(body.values[value].dtype); };
  for (bool grows = true; std::exchange(grows, false);) {
    for (size_t i = 0; i < carry_count; ++i)
      reached[body.outputs[ys + i]] = reached[body.outputs[ys + i]] || carried[i];
    for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
      if (std::ranges::none_of(node->outputs, passes_on)) continue;
      for (size_t i = 0; i < node->inputs.size(); ++i) {
        if (node->op->has_derivative(i)) reached[node->inputs[i]] = true;
      }
    }
    for (size_t i = 0; i < carry_count; ++i) {
      if (!carried[i] && reached[body.inputs[first_carry + i]]) carried[i] = grows = true;
    }
  }
  std::vector<bool> inputs(body.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = reached[body.inputs[i]];
  std::copy(carried.begin(), carried.end(), inputs.begin() + static_cast<ptrdiff_t>(first_carry));
  return inputs;
}

}  // namespace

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
  if (a.size() != b.size()) fail("{}: {}: {} tensors versus {}", caller, what, a.size(), b.size());
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i].shape != b[i].shape || a[i].dtype != b[i].dtype) fail("{}: {}: {} versus {}", caller, what, a[i], b[i]);
    if (a[i].device != b[i].device) fail("{}: {}: {} on {} versus on {}", caller, what, a[i], a[i].device, b[i].device);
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
  const auto is_control = [](const Node& node) { return is_control_flow(*node.op); };
  if (std::ranges::none_of(subgraphs_of(v.attrs())[0].nodes, is_control)) return;
  for (const size_t i : positions) initial.push_back(zeros({}, DType::boolean, v.input(i).device()));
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
    if (carried.size() > positions.size()) {
      const Tensor& so_far = carried[positions.size() + i];
      gradients.push_back((Reach(so_far) | Reach::of(gradients[others + i])).flag(so_far.device()));
    }
    if (positions[i] < first_carry + carry_count) continue;
    Tensor& gradient = gradients[others + i];
    gradient = Reach::of(gradient).is_possible() ? gradient + carried[i] : carried[i];
  }
  return gradients;
}

Tensors CarriedGradients::finish(const Vjp& v, std::vector<Tensor> found, const Reach& runs,
                                 std::span<const size_t> also_wanted) const {
  const std::vector<bool> reachable = reachable_inputs(v, first_carry, carry_count);
  const bool has_flags = initial.size() > positions.size();
  Tensors gradients(v.input_count());
  for (size_t i = 0; i < also_wanted.size() + positions.size(); ++i) {
    const size_t position = i < also_wanted.size() ? also_wanted[i] : positions[i - also_wanted.size()];
    const bool is_invariant = position >= first_carry + carry_count;
    const Reach reach = !is_invariant ? Reach(true) : has_flags ? Reach(found[i + positions.size()]) : runs;
    if (reachable[position]) gradients[position] = reach.attach_to(std::move(found[i]));
  }
  return gradients;
}

}  // namespace reel::graph
