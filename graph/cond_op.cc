// The op behind `cond`, which runs one of two graphs. Its gradient is a `cond` between the gradients of the two graphs.

#include "reel/autograd/reach.h"
#include "reel/core/fail.h"
#include "reel/graph/control_flow.h"
#include "reel/graph/graph_ops.h"
#include "reel/graph/transformed_graphs.h"
#include "reel/ops/comparison.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"

namespace reel::graph {
namespace {

Specs infer(const Call& call) {
  const std::vector<Graph>& branches = require_subgraphs(call, 2);
  if (call.inputs.empty() || call[0].dtype() != DType::boolean || call[0].size() != 1) {
    fail("cond: the predicate must be one bool");
  }
  for (const Graph& branch : branches) {
    require_alike("cond", "the operands do not fit a branch", input_specs(call, 1), specs_of(branch, branch.inputs));
  }
  Specs results = specs_of(branches[0], branches[0].outputs);
  require_alike("cond", "the branches' results differ", results, specs_of(branches[1], branches[1].outputs));
  return results;
}

Tensors decompose(const Call& call) {
  const std::vector<Tensor> results =
      interpret(subgraphs_of(call.attrs)[call[0].item<bool>() ? 0 : 1], inputs_of(call, 1));
  return {results.begin(), results.end()};
}

Tensors rule(Vjp& v) {
  const std::vector<Graph>& branches = subgraphs_of(v.attrs());
  std::vector<size_t> wanted;
  for (size_t i = 1; i < v.input_count(); ++i) {
    if (v.wants(i)) wanted.push_back(i - 1);
  }
  std::vector<Tensor> output_gradients(branches[0].outputs.size());
  for (size_t i = 0; i < output_gradients.size(); ++i) output_gradients[i] = v.grad(i);
  // After its gradients, a branch returns one flag for each wanted operand: whether the backward pass reached it.
  std::vector<bool> possible(wanted.size(), false), certain(wanted.size(), true);
  const auto backward = [&](const Graph& branch) -> FlatFunction {
    return [&](const auto&) {
      std::vector<Tensor> results = pull_back(branch, inputs_of(v, 1), output_gradients, wanted);
      for (size_t i = 0; i < wanted.size(); ++i) {
        const Reach reach = Reach::of(results[i]);
        possible[i] = possible[i] || reach.is_possible();
        certain[i] = certain[i] && reach.is_certain();
        results.push_back(reach.flag(results[i].device()));
      }
      return results;
    };
  };

  std::vector<Tensor> found = traced_cond(v.input(0), backward(branches[0]), backward(branches[1]));
  Tensors gradients(v.input_count());
  for (size_t i = 0; i < wanted.size(); ++i) {
    const Reach reach = certain[i] ? Reach(true) : Reach(found[wanted.size() + i]);
    if (possible[i]) gradients[wanted[i] + 1] = reach.attach_to(std::move(found[i]));
  }
  return gradients;
}

std::vector<bool> either(std::vector<bool> a, const std::vector<bool>& b) {
  for (size_t i = 0; i < a.size(); ++i) a[i] = a[i] || b[i];
  return a;
}

Tensors forward_rule(const Jvp& j) {
  const std::vector<Graph>& branches = subgraphs_of(j.call.attrs);
  const std::vector<Tensor> given = joined({std::span(j.tangents).subspan(1)});
  const Places places =
      either(output_places(branches[0], places_of(given)), output_places(branches[1], places_of(given)));
  const auto pushed = [&](const Graph& branch) -> FlatFunction {
    return [&](const auto&) {
      const detail::Duals results = push_through(branch, inputs_of(j.call, 1), given, places);
      return joined({packed(places, results.tangents), results.values});
    };
  };
  const std::vector<Tensor> found = traced_cond(j.input(0), pushed(branches[0]), pushed(branches[1]));
  return as_results(joined({unpacked(places, found), std::span(found).last(j.outputs.size())}));
}

// For a predicate that differs between the examples. If any example takes a branch, the branch runs for all of them.
Tensors select_by_example(const Batch& b) {
  const auto nothing = [&](const auto&) {
    std::vector<Tensor> zeros;
    for (const TensorSpec& spec : b.outputs) {
      zeros.push_back(broadcast_to(repeated_zero(spec), batching::with_examples(b.size, spec.shape)));
    }
    return zeros;
  };
  const auto run_where = [&](const Tensor& flags, const Graph& branch) {
    const auto run = [&](const auto&) {
      const std::vector<bool> all(b.outputs.size(), true);
      return run_batched(function_of(branch), only_where(flags, examples_of(b, 1)), all, b.size);
    };
    return b.size == 0 ? nothing(0) : detail::flat_cond(any(flags), run, nothing);
  };
  const std::vector<Graph>& branches = subgraphs_of(b.call.attrs);
  std::vector<Tensor> results = run_where(b[0], branches[0]);
  const std::vector<Tensor> others = run_where(logical_not(b[0]), branches[1]);
  for (size_t i = 0; i < results.size(); ++i) results[i] = rows_where(b[0], results[i], others[i]);
  return as_results(results);
}

Tensors batch_rule(const Batch& b) {
  if (b.has(0)) return select_by_example(b);
  const std::vector<Graph>& branches = subgraphs_of(b.call.attrs);
  const Examples operands = examples_of(b, 1);
  const std::vector<bool> batched = either(batched_outputs(branches[0], operands.batched, b.size),
                                           batched_outputs(branches[1], operands.batched, b.size));
  const auto mapped = [&](const Graph& branch) -> FlatFunction {
    return [&](const auto&) { return run_batched(function_of(branch), operands, batched, b.size); };
  };
  return as_results(traced_cond(b[0], mapped(branches[0]), mapped(branches[1])));
}

}  // namespace

constinit const Op cond_op{
    .name = "cond",
    .arity = Arity::at_least(1),
    .attributes = {.graphs = 2},
    .infer = infer,
    .keep = keep::inputs,
    .joint_vjp = rule,
    .decompose = decompose,
    .jvp = forward_rule,
    .batch = batch_rule,
};

std::vector<Tensor> traced_cond(const Tensor& predicate, const FlatFunction& if_true, const FlatFunction& if_false) {
  Closure closure = trace_bodies(cond_op, std::array{if_true, if_false}, {});
  return closure.apply({predicate}, [&](const std::vector<Tensor>& inputs) {
    return dispatch_with_graphs(cond_op, inputs, {}, std::move(closure.graphs));
  });
}

}  // namespace reel::graph
