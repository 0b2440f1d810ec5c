// The op behind `while_loop`, whose length is not known until it has run, and the ops for its derivatives. All are
// sweeps, and share their rules.

#include "reel/graph/sweeps.h"
#include "reel/graph/transformed_graphs.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/reduction.h"

namespace reel::graph {
namespace {

using Span = std::span<const Tensor>;

// Each sweep carries the tangents beside the values. The state has the op's inputs, and then their tangents.
Tensors forward_rule(const Jvp& j) {
  const Sweeps sweeps(subgraphs_of(j.call.attrs));
  const size_t tangents = j.tangents.size();
  std::vector<Tensor> state = joined({inputs_of(j.call), j.tangents});
  Carried carried = sweeps.carried();
  std::vector<Places> places(sweeps.size());
  for (size_t sweep = 0; sweep < sweeps.size(); ++sweep) {
    const size_t begin = sweeps.begin(sweep), count = sweeps.graphs[sweep].outputs.size();
    const auto given = [&] { return places_of(sweeps.seen_by(sweep, state, tangents)); };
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
    const detail::Duals next = push_through(sweeps.graphs[sweep], sweeps.seen_by(sweep, now),
                                            sweeps.seen_by(sweep, now, tangents), places[sweep]);
    return joined({next.values, packed(places[sweep], next.tangents)});
  };
  state = traced_sweeps(std::move(state), carried, step);
  const size_t outputs = sweeps.output_count();
  return as_results(joined({Span(state).subspan(tangents, outputs), Span(state).first(outputs)}));
}

// The op's inputs for all examples. A carry gets the axis of examples if it gains that axis in some iteration, and
// every carry does if the condition has it.
Examples batched_inputs(const Sweeps& sweeps, const Batch& b) {
  const size_t condition = sweeps.begin(0);
  Examples inputs = examples_of(b);
  for (size_t sweep = 0; sweep < sweeps.size(); ++sweep) {
    Examples seen{sweeps.seen_by(sweep, inputs.tensors), sweeps.seen_by(sweep, inputs.batched)};
    const size_t begin = sweeps.begin(sweep), count = sweeps.graphs[sweep].outputs.size();
    if (!inputs.batched[condition]) batch_carries(sweeps.graphs[sweep], seen, 0, count, b.size);
    for (size_t i = 0; i < count; ++i) {
      if (seen.batched[i] || seen.batched[condition - begin]) inputs.stack(begin + i, b.size);
    }
  }
  return inputs;
}

// Runs the first `count` sweeps while `summary` of the examples' conditions is true.
std::vector<Tensor> sweep_while(Tensor (*summary)(const Tensor&), const Sweeps& sweeps, size_t count,
                                std::vector<Tensor> state, const SweepStep& step) {
  Carried carried = sweeps.carried();
  carried.resize(count);
  carried[0].insert(carried[0].begin(), state.size());
  state.push_back(summary(state[sweeps.begin(0)]));
  return traced_sweeps(std::move(state), carried, [&](size_t sweep, const std::vector<Tensor>& now) {
    std::vector<Tensor> next = step(sweep, now);
    if (sweep == 0) next.insert(next.begin(), summary(next[0]));
    return next;
  });
}

// If the condition differs between the examples, the iterations fall into stages, each of which ends when some example
// does. An outer loop goes over the stages. It masks the examples that have finished, and an inner loop runs the stage.
// So an iteration pays for no mask, and can update its carries in place.
Tensors batch_rule(const Batch& b) {
  const Sweeps sweeps(subgraphs_of(b.call.attrs));
  const size_t condition = sweeps.begin(0);
  const Examples inputs = batched_inputs(sweeps, b);
  const auto outputs_of = [&](Span state) { return as_results(state.first(sweeps.output_count())); };
  const auto examples_for = [&](size_t sweep, const std::vector<Tensor>& state) {
    return Examples{sweeps.seen_by(sweep, state), sweeps.seen_by(sweep, inputs.batched)};
  };
  const SweepStep iterate = [&](size_t sweep, const std::vector<Tensor>& now) {
    const Examples before = examples_for(sweep, now);
    std::vector<bool> wanted = before.batched;
    wanted.resize(sweeps.graphs[sweep].outputs.size());
    return run_batched(function_of(sweeps.graphs[sweep]), before, wanted, b.size);
  };
  if (!inputs.batched[condition]) return outputs_of(traced_sweeps(inputs.tensors, sweeps.carried(), iterate));
  if (b.size == 0) return outputs_of(inputs.tensors);

  // A sweep's stage runs the earlier sweeps again, from the carries with which they entered the stage.
  const SweepStep run_stage = [&](size_t sweep, const std::vector<Tensor>& now) {
    const size_t begin = sweeps.begin(sweep);
    const Examples masked = only_where(now[condition], examples_for(sweep, now));
    const std::vector<Tensor> after = sweep_while([](const Tensor& flags) { return all(flags); }, sweeps, sweep + 1,
                                                  joined({Span(now).first(begin), masked.tensors}), iterate);
    std::vector<Tensor> next;
    for (size_t i = begin; i < sweeps.end(sweep); ++i) next.push_back(rows_where(now[condition], after[i], now[i]));
    return next;
  };
  return outputs_of(
      sweep_while([](const Tensor& flags) { return any(flags); }, sweeps, sweeps.size(), inputs.tensors, run_stage));
}

constexpr Op sweeps_op(std::string_view name, AttrLayout attributes) {
  return {
      .name = name,
      .arity = Arity::at_least(1),
      .attributes = attributes,
      .infer = infer_sweeps,
      .keep = keep::inputs,
      .joint_vjp = sweeps_gradients,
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
