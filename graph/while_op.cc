// The op behind `while_loop`, whose length is not known until it has run, and the ops for its derivatives. All are
// sweeps, and share their rules.

#include <algorithm>
#include <numeric>

#include "reel/graph/sweeps.h"
#include "reel/graph/transformed_graphs.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/reduction.h"

namespace reel::graph {
namespace {

using Span = std::span<const Tensor>;
using Carried = std::vector<std::vector<size_t>>;

// The positions of each sweep's carries.
Carried carried_by(const Sweeps& sweeps) {
  Carried carried;
  for (size_t sweep = 0; sweep < sweeps.size(); ++sweep) {
    std::vector<size_t>& positions = carried.emplace_back(sweeps.graphs[sweep].outputs.size());
    std::iota(positions.begin(), positions.end(), sweeps.begin(sweep));
  }
  return carried;
}

// The inputs of a sweep's graph, from a list that starts like the op's inputs.
template <class List>
List seen_by(const Sweeps& sweeps, size_t sweep, const List& all, size_t offset = 0) {
  const auto first = all.begin() + static_cast<ptrdiff_t>(offset + sweeps.begin(sweep));
  return {first, first + std::ssize(sweeps.graphs[sweep].inputs)};
}

// One iteration of all the sweeps: a graph from the op's inputs to all the new carries.
Graph whole_iteration(const Sweeps& sweeps, Span inputs) {
  if (sweeps.size() == 1) return sweeps.graphs[0];
  const auto iterate = [&](const std::vector<Tensor>& state) {
    std::vector<Tensor> carries;
    for (size_t sweep = 0; sweep < sweeps.size(); ++sweep) {
      carries = joined({interpret(sweeps.graphs[sweep], seen_by(sweeps, sweep, state)), carries});
    }
    return carries;
  };
  Closure closure = trace_function(iterate, inputs);
  bind_last_inputs(closure.graphs[0], closure.captures);
  return std::move(closure.graphs[0]);
}

// For each input, whether the outputs' gradients can reach it in any number of iterations.
std::vector<bool> reachable_inputs(const Vjp& v, const Graph& iteration) {
  std::vector<bool> inputs(v.input_count()), reached(iteration.values.size());
  for (size_t i = 0; i < v.output_count(); ++i) inputs[i] = v.grad(i).defined();
  const auto passes_on = [&](Value value) { return reached[value] && is_floating(iteration.values[value].dtype); };
  for (std::vector<bool> before; before != inputs;) {
    before = inputs;
    for (size_t i = 0; i < iteration.outputs.size(); ++i) {
      if (inputs[i]) reached[iteration.outputs[i]] = true;
    }
    for (auto node = iteration.nodes.rbegin(); node != iteration.nodes.rend(); ++node) {
      if (std::ranges::none_of(node->outputs, passes_on)) continue;
      for (size_t i = 0; i < node->inputs.size(); ++i) {
        if (node->op->has_derivative(i)) reached[node->inputs[i]] = true;
      }
    }
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = inputs[i] || passes_on(iteration.inputs[i]);
  }
  return inputs;
}

// The sweeps run again. Then each sweep, from the last to the first, has an adjoint sweep that carries the gradients of
// its carries. The last adjoint sweep also adds up the gradients of the invariants.
//
// The state has three lists: the op's inputs, their gradients, and flags. If an iteration has control flow, only the
// run can tell whether it reaches an invariant, and the invariant's flag records that.
Tensors reverse_rule(Vjp& v) {
  const Sweeps sweeps(subgraphs_of(v.attrs()));
  const size_t count = v.input_count(), carry_count = sweeps.carry_count(), gradients = count, flags = 2 * count;
  std::vector<Tensor> state = inputs_of(v);
  const Graph iteration = whole_iteration(sweeps, state);
  const std::vector<bool> reachable = reachable_inputs(v, iteration);
  const bool branches = std::ranges::any_of(iteration.nodes, [](const Node& n) { return is_control_flow(*n.op); });

  Carried carried = carried_by(sweeps), wanted;  // `wanted` has the inputs of each adjoint sweep.
  state.resize(3 * count);
  for (size_t sweep = sweeps.size(); sweep-- > 0;) {
    std::vector<size_t>&own = carried.emplace_back(), &inputs = wanted.emplace_back();
    for (size_t i = sweeps.begin(sweep); i < (sweep == 0 ? count : sweeps.end(sweep)); ++i) {
      if (!reachable[i] || (i >= carry_count && !v.wants(i))) continue;
      inputs.push_back(i);
      const bool is_given = i < v.output_count() && v.grad(i).defined();
      state[own.emplace_back(gradients + i)] = is_given ? v.grad(i) : zeros_like(v.input(i));
      if (branches && i >= carry_count) {
        state[own.emplace_back(flags + i)] = zeros({}, DType::boolean, v.input(i).device());
      }
    }
  }

  const auto step = [&](size_t sweep, const std::vector<Tensor>& now) {
    if (sweep < sweeps.size()) return interpret(sweeps.graphs[sweep], seen_by(sweeps, sweep, now));
    const std::vector<size_t>& inputs = wanted[sweep - sweeps.size()];
    std::vector<Tensor> next;
    if (inputs.empty()) return next;
    std::vector<Tensor> seeds = joined({Span(now).subspan(gradients, sweeps.end(2 * sweeps.size() - 1 - sweep))});
    seeds.resize(carry_count);
    const std::vector<Tensor> found = pull_back(iteration, joined({Span(now).first(count)}), seeds, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Tensor &total = now[gradients + inputs[i]], &so_far = now[flags + inputs[i]];
      const Reach reach = Reach::of(found[i]);
      next.push_back(inputs[i] < carry_count ? found[i] : reach.is_possible() ? found[i] + total : total);
      if (so_far.defined()) next.push_back((Reach(so_far) | reach).flag(so_far.device()));
    }
    return next;
  };
  state = traced_sweeps(std::move(state), carried, step);

  Tensors results = as_results(Span(state).subspan(gradients, count));
  for (size_t i = carry_count; i < count; ++i) {
    if (results[i].defined()) results[i] = Reach(state[branches ? flags + i : sweeps.begin(0)]).attach_to(results[i]);
  }
  return results;
}

// Each sweep carries the tangents beside the values. The state has the op's inputs, and then their tangents.
Tensors forward_rule(const Jvp& j) {
  const Sweeps sweeps(subgraphs_of(j.call.attrs));
  const size_t tangents = j.tangents.size();
  std::vector<Tensor> state = joined({inputs_of(j.call), j.tangents});
  Carried carried = carried_by(sweeps);
  std::vector<Places> places(sweeps.size());
  for (size_t sweep = 0; sweep < sweeps.size(); ++sweep) {
    const size_t begin = sweeps.begin(sweep), count = sweeps.graphs[sweep].outputs.size();
    const auto given = [&] { return places_of(seen_by(sweeps, sweep, state, tangents)); };
    for (Places before; before != given();) {  // A carry may gain its tangent in any iteration.
      const Places found = output_places(sweeps.graphs[sweep], before = given());
      for (size_t i = 0; i < count; ++i) {
        if (found[i]) state[tangents + begin + i] = tangents::or_zeros(j, begin + i);
      }
    }
    places[sweep] = places_of(Span(state).subspan(tangents + begin, count));
    for (size_t i = 0; i < count; ++i) {
      if (places[sweep][i]) carried[sweep].push_back(tangents + begin + i);
    }
  }

  const auto step = [&](size_t sweep, const std::vector<Tensor>& now) {
    const detail::Duals next = push_through(sweeps.graphs[sweep], seen_by(sweeps, sweep, now),
                                            seen_by(sweeps, sweep, now, tangents), places[sweep]);
    return joined({next.values, packed(places[sweep], next.tangents)});
  };
  state = traced_sweeps(std::move(state), carried, step);
  return as_results(Span(state).subspan(tangents, sweeps.output_count()));
}

// If the condition differs between the examples, the loop runs while it holds for any of them. In every sweep, the
// examples that have no part in an iteration keep their carries.
Tensors batch_rule(const Batch& b) {
  const Sweeps sweeps(subgraphs_of(b.call.attrs));
  const size_t condition = sweeps.begin(0);
  Examples inputs = examples_of(b);
  const auto examples_for = [&](size_t sweep, const std::vector<Tensor>& state) {
    return Examples{seen_by(sweeps, sweep, state), seen_by(sweeps, sweep, inputs.batched)};
  };
  for (size_t sweep = 0; sweep < sweeps.size(); ++sweep) {
    Examples seen = examples_for(sweep, inputs.tensors);
    const size_t count = sweeps.graphs[sweep].outputs.size();
    if (!inputs.batched[condition]) batch_carries(sweeps.graphs[sweep], seen, 0, count, b.size);
    for (size_t i = 0; i < count; ++i) {
      if (seen.batched[i] || seen.batched[condition - sweeps.begin(sweep)]) {
        inputs.stack(sweeps.begin(sweep) + i, b.size);
      }
    }
  }
  const bool masked = inputs.batched[condition];
  if (masked && b.size == 0) return as_results(Span(inputs.tensors).first(sweeps.output_count()));

  std::vector<Tensor> state = inputs.tensors;
  Carried carried = carried_by(sweeps);
  if (masked) {
    carried[0].insert(carried[0].begin(), state.size());
    state.push_back(any(state[condition]));
  }
  const auto step = [&](size_t sweep, const std::vector<Tensor>& now) {
    const Graph& graph = sweeps.graphs[sweep];
    const Examples before = examples_for(sweep, now);
    const std::vector<bool> wanted(before.batched.begin(), before.batched.begin() + std::ssize(graph.outputs));
    if (!masked) return run_batched(function_of(graph), before, wanted, b.size);
    std::vector<Tensor> after = run_batched(function_of(graph), only_where(now[condition], before), wanted, b.size);
    for (size_t i = 0; i < after.size(); ++i) after[i] = rows_where(now[condition], after[i], before.tensors[i]);
    if (sweep == 0) after.insert(after.begin(), any(after[0]));
    return after;
  };
  state = traced_sweeps(std::move(state), carried, step);
  return as_results(Span(state).first(sweeps.output_count()));
}

constexpr Op sweeps_op(std::string_view name, AttrLayout attributes) {
  return {
      .name = name,
      .arity = Arity::at_least(1),
      .attributes = attributes,
      .infer = infer_sweeps,
      .keep = keep::inputs,
      .joint_vjp = reverse_rule,
      .decompose = run_sweeps,
      .jvp = forward_rule,
      .batch = batch_rule,
  };
}

}  // namespace

constinit const Op while_op = sweeps_op("while_loop", {.graphs = 1});
constinit const Op while_backward_op = sweeps_op("while_loop_backward", {.graphs = 2});
constinit const Op while_sweeps_op = sweeps_op("while_loop_sweeps", layout_of<SweepAttrs>(counted_graphs));

std::vector<Tensor> traced_while(std::vector<Tensor> carries, const FlatFunction& body) {
  Closure closure = trace_bodies(while_op, {&body, 1}, carries);
  return closure.apply(std::move(carries), [&](const std::vector<Tensor>& inputs) {
    return dispatch_with_graphs(while_op, inputs, {}, std::move(closure.graphs));
  });
}

}  // namespace reel::graph
