// The op behind `while_loop`, whose length is not known until it has run, and the op for its backward pass.

#include "reel/core/fail.h"
#include "reel/graph/control_flow.h"
#include "reel/graph/graph_ops.h"
#include "reel/graph/transformed_graphs.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"

namespace reel::graph {
namespace {

// Checks a graph that takes `inputs` and returns new values for the leading ones. Returns the specs of those values.
Specs check_step(const Op& op, const Graph& graph, const Specs& inputs) {
  require_alike(op.name, "the operands do not fit the body", inputs, specs_of(graph, graph.inputs));
  Specs outputs = specs_of(graph, graph.outputs);
  require_alike(op.name, "the body changes a carry", std::span(inputs).first(std::min(inputs.size(), outputs.size())),
                outputs);
  return outputs;
}

Specs check_loop(const Op& op, const Graph& body, const Specs& inputs) {
  Specs carries = check_step(op, body, inputs);
  if (carries.empty() || carries[0].dtype != DType::boolean || carries[0].size() != 1) {
    fail("{}: the condition must be one bool", op.name);
  }
  return carries;
}

Specs infer_backward(const Call& call) {
  const std::vector<Graph>& graphs = require_subgraphs(call, 2);
  Specs gradients = check_step(call.op, graphs[1], input_specs(call));
  check_loop(call.op, graphs[0], input_specs(call, gradients.size()));
  return gradients;
}

Tensors decompose_forward(const Call& call) {
  const Graph& body = subgraphs_of(call.attrs)[0];
  std::vector<Tensor> inputs = inputs_of(call);
  while (inputs[0].item<bool>()) std::ranges::move(interpret(body, inputs), inputs.begin());
  return {inputs.begin(), inputs.begin() + std::ssize(body.outputs)};
}

// Computes each iteration's carries from the start, so it needs only loops of fixed memory. Those loops can be
// differentiated again.
Tensors decompose_backward(const Call& call) {
  using Counted = std::pair<Tensor, std::vector<Tensor>>;
  const Graph &body = subgraphs_of(call.attrs)[0], &backward = subgraphs_of(call.attrs)[1];
  const std::vector<Tensor> inputs = inputs_of(call);
  const std::span<const Tensor> gradients = std::span(inputs).first(backward.outputs.size());
  const std::span<const Tensor> carries = std::span(inputs).subspan(gradients.size(), body.outputs.size());
  const std::span<const Tensor> invariants = std::span(inputs).subspan(gradients.size() + carries.size());

  const auto run_while = [&](const std::function<Tensor(const Counted&)>& goes_on) {
    const auto advance = [&](const Counted& at) {
      return Counted{at.first + 1, interpret(body, joined({at.second, invariants}))};
    };
    return while_loop(goes_on, advance, Counted{tensor(0, DType::i64, call[0].device()), joined({carries})});
  };
  const auto step_back = [&](const Counted& left) {
    const Counted before = run_while([&](const Counted& at) { return at.first < left.first - 1; });
    return Counted{before.first, interpret(backward, joined({left.second, before.second, invariants}))};
  };
  const Tensor iterations = run_while([](const Counted& at) { return at.second[0]; }).first;
  const Counted done = while_loop([](const Counted& left) { return left.first > 0; }, step_back,
                                  Counted{iterations, joined({gradients})});
  return {done.second.begin(), done.second.end()};
}

Tensors rule(Vjp& v) {
  Graph body = subgraphs_of(v.attrs())[0];
  const CarriedGradients carried(v, 0, 0, body.outputs.size());
  const size_t count = carried.initial.size();
  std::vector<Tensor> inputs = joined({carried.initial, inputs_of(v)});
  Closure backward = trace_function(
      [&](const std::vector<Tensor>& arguments) {
        return carried.step(body, joined({std::span(arguments).subspan(count)}), {}, std::span(arguments).first(count));
      },
      inputs);
  Graph& step_back = backward.graphs[0];
  bind_last_inputs(step_back, backward.captures);  // The captures are the body's own constants.
  if (backward.written > 0)
    fail("while_loop: in a graph, a derivative rule must not write a Variable or draw random numbers");
  for (const Variable& variable : backward.variables) {  // A Variable that a user's rule reads is an invariant.
    inputs.push_back(variable);
    body.inputs.push_back(body.add_value(variable.spec()));
  }

  std::vector<Tensor> found =
      dispatch_with_graphs(while_backward_op, inputs, {}, {std::move(body), std::move(step_back)});
  return carried.finish(v, std::move(found), Reach(v.input(0)));
}

// The loop carries the tangents beside the values.
Tensors forward_rule(const Jvp& j) {
  using Span = std::span<const Tensor>;
  const size_t count = j.outputs.size();
  const std::vector<Tensor> inputs = inputs_of(j.call);
  const LoopTangents given(j, 0, count);
  const Places& places = given.outputs;
  const auto step = [&](const std::vector<Tensor>& carried) {
    const detail::Duals next = push_through(
        subgraphs_of(j.call.attrs)[0], joined({Span(carried).first(count), Span(inputs).subspan(count)}),
        joined({unpacked(places, Span(carried).subspan(count)), Span(given.inputs).subspan(count)}), places);
    return joined({next.values, packed(places, next.tangents)});
  };
  const std::vector<Tensor> found =
      traced_while(joined({Span(inputs).first(count), packed(places, given.inputs)}), step);
  return as_results(unpacked(places, Span(found).subspan(count)));
}

// If the condition differs between the examples, the loop runs while it holds for any of them. The examples that have
// finished keep their carries.
Tensors batch_rule(const Batch& b) {
  using Span = std::span<const Tensor>;
  const Graph& body = subgraphs_of(b.call.attrs)[0];
  const size_t count = b.outputs.size();
  Examples inputs = examples_of(b);
  const std::vector<bool> batched = batch_carries(body, inputs, 0, count, b.size);
  const auto with_invariants = [&](Span carries) {
    return Examples{joined({carries, Span(inputs.tensors).subspan(count)}), inputs.batched};
  };
  if (!batched[0]) {
    return as_results(
        traced_while(joined({Span(inputs.tensors).first(count)}), [&](const std::vector<Tensor>& carries) {
          return run_batched(function_of(body), with_invariants(carries), batched, b.size);
        }));
  }

  for (size_t i = 0; i < count; ++i) inputs.stack(i, b.size);
  if (b.size == 0) return as_results(Span(inputs.tensors).first(count));
  const auto with_condition = [](Span carries) { return joined({std::array{any(carries[0])}, carries}); };
  const auto masked_step = [&](const std::vector<Tensor>& carries) {
    const Span before = Span(carries).subspan(1);
    std::vector<Tensor> after = run_batched(function_of(body), only_where(before[0], with_invariants(before)),
                                            std::vector(count, true), b.size);
    for (size_t i = 0; i < count; ++i) after[i] = rows_where(before[0], after[i], before[i]);
    return with_condition(after);
  };
  const std::vector<Tensor> found = traced_while(with_condition(Span(inputs.tensors).first(count)), masked_step);
  return as_results(Span(found).subspan(1));
}

}  // namespace

constinit const Op while_op{
    .name = "while_loop",
    .arity = Arity::at_least(1),
    .attributes = {.graphs = 1},
    .infer = [](const Call& call) { return check_loop(call.op, require_subgraphs(call, 1)[0], input_specs(call)); },
    .keep = keep::inputs,
    .joint_vjp = rule,
    .decompose = decompose_forward,
    .jvp = forward_rule,
    .batch = batch_rule,
};

constinit const Op while_backward_op{
    .name = "while_loop_backward",
    .arity = Arity::at_least(1),
    .attributes = {.graphs = 2},
    .infer = infer_backward,
    .decompose = decompose_backward,
};

std::vector<Tensor> traced_while(std::vector<Tensor> carries, const FlatFunction& body) {
  Closure closure = trace_bodies(while_op, {&body, 1}, carries);
  return closure.apply(std::move(carries), [&](const std::vector<Tensor>& inputs) {
    return dispatch_with_graphs(while_op, inputs, {}, std::move(closure.graphs));
  });
}

}  // namespace reel::graph
