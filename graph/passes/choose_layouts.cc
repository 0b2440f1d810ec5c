// Layouts flow forwards. Each kernel is prepared for the strides that its inputs already have, and chooses the strides
// of its outputs. A view only changes strides. So a convolution's channels-last result stays channels-last through the
// ops after it, with no copy.

#include <algorithm>

#include "reel/core/plan.h"
#include "reel/core/tensor_memory.h"
#include "reel/core/write_guard.h"
#include "reel/graph/graph_ops.h"
#include "reel/graph/passes/passes.h"
#include "reel/graph/schedule.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

struct Located {
  Tensor placeholder;  // Has the value's actual strides.
  Place place = {};
};
using Locations = InlineVector<Located, 3>;

TensorSpec row_major(TensorSpec spec) {
  spec.lay_out_row_major();
  return spec;
}

// Whether the node allocates as it runs, or brings its own kernel.
bool may_fail_on_host(const Node& node) {
  if (node.op->prepare || is_while_gradient(*node.op)) return true;
  return is_control_flow(*node.op) && std::ranges::any_of(subgraphs_of(node.attrs), [](const Graph& body) {
           return std::ranges::any_of(body.nodes, may_fail_on_host);
         });
}

bool is_scatter(const Op& op) {
  return &op == &prim::scatter || &op == &prim::scatter_add || &op == &prim::scatter_max;
}

// See WriteGuard.
bool heeds_guard(const Op& op) {
  const bool is_copy = &op == &prim::astype || &op == &prim::contiguous;
  return !op.prepare && (is_copy || op.elementwise || &op == &fused::loop || is_scatter(op));
}

class Lowering {
 public:
  Located add_buffer(Buffer::Kind kind, size_t position, const TensorSpec& spec) {
    schedule.buffers.push_back({kind, position, spec.bytes()});
    return {make_placeholder(spec), {schedule.buffers.size() - 1}};
  }

  Locations lower(Graph graph, const Locations& inputs) {
    order_updates(graph);
    std::vector<Located> values(graph.values.size());
    for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = inputs[i];
    for (const auto& [value, tensor] : graph.constants) {
      values[value] = add_buffer(Buffer::Kind::constant, schedule.constants.size(), tensor.spec());
      schedule.constants.push_back(tensor);
    }
    const std::vector<size_t> uses = count_uses(graph);
    for (const Node& node : graph.nodes) {
      Locations operands;
      for (const Value input : node.inputs) operands.push_back(values[input]);
      Locations results = node.op->view               ? Locations{lower_view(node, operands)}
                          : is_control_flow(*node.op) ? lower_control_flow(graph, node, operands, uses)
                                                      : lower_kernel(graph, node, operands);
      for (size_t i = 0; i < results.size(); ++i) values[node.outputs[i]] = std::move(results[i]);
    }
    Locations outputs;
    for (const Value output : graph.outputs) outputs.push_back(values[output]);
    return outputs;
  }

  Located copy_row_major(const Located& value) {
    const TensorSpec& spec = value.placeholder.spec();
    Located copy = temporary(row_major(spec));
    schedule.steps.push_back({copy_step(spec, copy.placeholder.spec()), {value.place}, {{copy.place.buffer}}});
    return copy;
  }

  // A copy that does nothing if its output turns out to be at its input's address.
  Located pass_on(const Located& value) {
    Located copy = copy_row_major(value);
    Step& step = schedule.steps.back();
    step.kernel = {.run = [run = std::move(step.kernel.run)](const Buffers& buffers) {
      if (buffers.inputs[0] != buffers.outputs[0]) run(buffers);
    }};
    step.outputs[0].passes_on = 0;
    step.updates = true;
    return copy;
  }

  Schedule schedule;

 private:
  Located temporary(const TensorSpec& spec) { return add_buffer(Buffer::Kind::temporary, 0, spec); }

  static Tensors placeholders(const Locations& values) {
    Tensors tensors;
    for (const Located& value : values) tensors.push_back(value.placeholder);
    return tensors;
  }

  Located lower_view(const Node& node, Locations operands) {
    TensorSpec spec;
    std::optional<View> view = with_call(*node.op, placeholders(operands), node.attrs, [&](const Call& call) {
      spec = call.op.infer(call)[0];
      return call.op.view(call, spec.shape);
    });
    if (!view) {
      operands[0] = copy_row_major(operands[0]);
      return lower_view(node, operands);
    }
    spec.strides = view->strides;
    const int64_t offset = spec.size() == 0 ? 0 : view->offset * static_cast<int64_t>(itemsize(spec.dtype));
    return {make_placeholder(spec), {operands[0].place.buffer, operands[0].place.offset + offset}};
  }

  Locations lower_kernel(const Graph& graph, const Node& node, const Locations& operands) {
    const Tensors inputs = placeholders(operands);
    Plan plan = with_call(*node.op, inputs, node.attrs, make_plan);
    if (!plan.kernel.run) return lower(decomposition(node, inputs), operands);

    Step step{.kernel = std::move(plan.kernel),
              .may_fail = may_fail(graph, node),
              .may_fail_on_host = may_fail_on_host(node)};
    // An op that brings its own kernel, such as a user's op or a collective, may use more than its buffers.
    if (node.op->prepare) step.kernel.runs_alone = true;
    for (const Located& operand : operands) step.inputs.push_back(operand.place);
    if (is_scatter(*node.op)) step.scatter = {inputs, node.attrs};
    step.updates = node.op->updates_first_input || !step.kernel.may_overwrite.empty();
    Locations results;
    for (size_t i = 0; i < plan.outputs.size(); ++i) {
      Positions overwritable = plan.outputs[i].may_overwrite;
      if (node.op == &fused::loop) overwritable.bits &= node.attrs.object<FusedLoop>().finished_inputs(i).bits;
      step.outputs.push_back({.buffer = results.emplace_back(temporary(plan.outputs[i].spec)).place.buffer,
                              .may_overwrite = overwritable,
                              .ignores_guard = !heeds_guard(*node.op) && WriteGuard::of(inputs[0].device())});
    }
    schedule.steps.push_back(std::move(step));
    return results;
  }

  // Traces the decomposition of an op that the device has no kernel for.
  static Graph decomposition(const Node& node, const Tensors& inputs) {
    Graph graph = trace_exactly(decomposition_of(node), inputs);
    remove_identities(graph);
    prune(graph);
    fuse_kernels(graph);
    return graph;
  }

  Locations lower_control_flow(const Graph& graph, const Node& node, const Locations& operands,
                               const std::vector<size_t>& uses) {
    std::vector<bool> used;
    for (const Value output : node.outputs) used.push_back(uses[output] > 0);
    ControlKernel control = prepare_control_flow(operands[0].placeholder.device(), node, used);
    Step step{.kernel = std::move(control.kernel),
              .may_fail = may_fail(graph, node),
              .updates = true,
              .may_fail_on_host = may_fail_on_host(node)};
    step.kernel.runs_alone = true;
    for (const Located& operand : operands) {
      step.inputs.push_back((operand.placeholder.spec().is_contiguous() ? operand : copy_row_major(operand)).place);
    }
    Locations results;
    for (size_t i = 0; i < used.size(); ++i) {
      const TensorSpec spec = control.written[i] ? row_major(graph.values[node.outputs[i]]) : TensorSpec{{0}, {1}};
      // A body heeds the guard only for the outputs that it expects to alias its inputs.
      step.outputs.push_back({.buffer = results.emplace_back(temporary(spec)).place.buffer,
                              .passes_on = control.passes_on[i],
                              .ignores_guard = !control.passes_on[i] && WriteGuard::of(spec.device)});
    }
    schedule.steps.push_back(std::move(step));
    return results;
  }
};

}  // namespace

Kernel copy_step(const TensorSpec& from, const TensorSpec& to) {
  Kernel kernel = prepare_copy(from, to);
  inspection::wrap(kernel, {prim::contiguous, Attrs(), {from}, {to}});
  return kernel;
}

Specs output_layouts(const Graph& graph) {
  Lowering lowering;
  Locations inputs;
  for (const Value input : graph.inputs) {
    inputs.push_back(lowering.add_buffer(Buffer::Kind::input, inputs.size(), row_major(graph.values[input])));
  }
  Specs layouts;
  for (const Located& output : lowering.lower(graph, inputs)) layouts.push_back(output.placeholder.spec());
  return layouts;
}

Schedule choose_layouts(const Graph& graph, const Overlay& overlay) {
  Lowering lowering;
  Schedule& schedule = lowering.schedule;
  Locations inputs;
  for (const Value input : graph.inputs) {
    inputs.push_back(lowering.add_buffer(Buffer::Kind::input, inputs.size(), row_major(graph.values[input])));
  }
  const Locations outputs = lowering.lower(graph, inputs);

  std::vector<size_t> unchanged;
  std::vector<bool> taken(schedule.buffers.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorSpec& spec = outputs[i].placeholder.spec();
    size_t buffer = outputs[i].place.buffer;
    const bool fills_buffer =
        spec.is_contiguous() && spec.bytes() == schedule.buffers[buffer].bytes && outputs[i].place.offset == 0;
    if (fills_buffer && buffer == overlay.input_under(i)) {
      if (overlay.kind != Overlay::Kind::variables) unchanged.push_back(i);
      continue;
    }
    if (fills_buffer && schedule.buffers[buffer].kind == Buffer::Kind::temporary && !taken[buffer]) {
      taken[buffer] = true;
    } else {
      buffer = lowering.copy_row_major(outputs[i]).place.buffer;
    }
    schedule.results.push_back({i, buffer, row_major(spec)});
  }
  for (const size_t i : unchanged) {  // These come last, since a step must be an input's last reader to reuse it.
    const Located copy = lowering.pass_on(outputs[i]);
    schedule.results.push_back({i, copy.place.buffer, copy.placeholder.spec()});
  }
  return std::move(schedule);
}

}  // namespace reel::graph
