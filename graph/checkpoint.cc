// A checkpoint is one op whose attribute is the function's graph. So a tape saves the op's inputs and nothing else. The
// random generator's state is one of those inputs, which is why the backward pass gets the same draws.

#include "reel/graph/checkpoint.h"

#include "reel/core/interceptor.h"
#include "reel/graph/transformed_graphs.h"
#include "reel/ops/internal/rules.h"

namespace reel::graph {
namespace {

const Graph& body_of(const Attrs& attrs) { return subgraphs_of(attrs)[0]; }

Specs infer(const Call& call) {
  const Graph& body = require_subgraphs(call, 1)[0];
  require_alike("checkpoint", "the operands do not fit the body", input_specs(call), specs_of(body, body.inputs));
  return specs_of(body, body.outputs);
}

Tensors reverse_rule(Vjp& v) {
  std::vector<Tensor> inputs, output_gradients;
  std::vector<size_t> wanted;
  for (size_t i = 0; i < v.input_count(); ++i) {
    inputs.push_back(dispatch_one(recompute_op, {&v.input(i)}));
    if (v.wants(i)) wanted.push_back(i);
  }
  for (size_t i = 0; i < v.output_count(); ++i) output_gradients.push_back(v.grad(i));
  std::vector<Tensor> found = pull_back(body_of(v.attrs()), std::move(inputs), output_gradients, wanted);
  Tensors gradients(v.input_count());
  for (size_t i = 0; i < wanted.size(); ++i) gradients[wanted[i]] = std::move(found[i]);
  return gradients;
}

Tensors forward_rule(const Jvp& j) {
  Places places;
  const std::vector<Tensor> found = detail::flat_checkpoint([&] {
    const detail::Duals results = push_through(body_of(j.call.attrs), inputs_of(j.call), joined({j.tangents}), {});
    places = places_of(results.tangents);
    return packed(places, results.tangents);
  });
  return as_results(unpacked(places, found));
}

Tensors batch_rule(const Batch& b) {
  return as_results(detail::flat_checkpoint(
      [&] { return map_examples(function_of(body_of(b.call.attrs)), examples_of(b), b.size).tensors; }));
}

}  // namespace

constinit const Op checkpoint_op{
    .name = "checkpoint",
    .arity = Arity::at_least(1),
    .attributes = {.graphs = 1},
    .infer = infer,
    .keep = keep::inputs,
    .joint_vjp = reverse_rule,
    .decompose = [](const Call& call) { return as_results(interpret(body_of(call.attrs), inputs_of(call))); },
    .jvp = forward_rule,
    .batch = batch_rule,
};

constinit const Op recompute_op{
    .name = "recompute",
    .arity = 1,
    .infer = [](const Call& call) { return input_specs(call); },
    .view = [](const Call& call, const Shape&) -> std::optional<View> { return View{call[0].strides()}; },
    .vjp = {[](Vjp& v) { return v.take_grad(); }},
    .jvp = tangents::linear,
    .batch = batching::over_leading_axes,
};

}  // namespace reel::graph

namespace reel {

std::vector<Tensor> detail::flat_checkpoint(const std::function<std::vector<Tensor>()>& function) {
  if (!Interceptor::any_active()) return function();
  const FlatFunction body = [&](const auto&) { return function(); };
  graph::Closure closure = graph::trace_bodies(graph::checkpoint_op, {&body, 1}, {});
  return closure.apply({}, [&](const std::vector<Tensor>& inputs) {
    if (inputs.empty() || closure.graphs[0].outputs.empty()) return graph::interpret(closure.graphs[0], inputs);
    return graph::dispatch_with_graphs(graph::checkpoint_op, inputs, {}, std::move(closure.graphs));
  });
}

}  // namespace reel
