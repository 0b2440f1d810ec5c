// The op behind `scan`, a loop of known length. Its gradient is a scan in the opposite direction, which runs each step
// again from its saved carries, or from what the step read of them.

#include "reel/core/fail.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/control_nodes.h"
#include "reel/graph/passes/passes.h"
#include "reel/graph/saved_reads.h"
#include "reel/graph/transformed_graphs.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"

namespace reel::graph {
namespace {

Specs infer(const Call& call) {
  const Graph& body = require_subgraphs(call, 1)[0];
  const int64_t length = call.attrs.as<ScanAttrs>().length;
  const auto [xs, ys, carries] = LoopLists(scan_op, call.attrs);
  Specs inputs = specs_of(body, body.inputs);
  Specs outputs = specs_of(body, body.outputs);
  if (length < 0 || ys > outputs.size() || xs > inputs.size() || carries > inputs.size() - xs) {
    fail("scan: the body does not return as many carries as it takes");
  }
  require_alike("scan", "the body changes a carry", std::span(inputs).subspan(xs, carries),
                std::span(outputs).subspan(ys));
  for (size_t i = 0; i < xs; ++i) inputs[i] = stacked(inputs[i], length);
  require_alike("scan", "the operands do not fit the body", input_specs(call), inputs);

  for (size_t i = 0; i < ys; ++i) outputs[i] = stacked(outputs[i], length);
  for (size_t i = 0; i < carries; ++i) outputs.push_back(stacked(outputs[ys + i], length));
  return outputs;
}

Tensors decompose(const Call& call) {
  const auto attrs = call.attrs.as<ScanAttrs>();
  const auto [xs, ys, carries] = LoopLists(scan_op, call.attrs);
  const Specs specs = infer(call);
  std::vector<Tensor> inputs = inputs_of(call);
  std::vector<std::vector<Tensor>> rows(specs.size(), std::vector<Tensor>(attrs.length));
  for (int64_t step = 0; step < attrs.length; ++step) {
    const int64_t t = attrs.reverse ? attrs.length - 1 - step : step;
    for (size_t i = 0; i < xs; ++i) inputs[i] = call[i][t];
    std::vector<Tensor> outputs = interpret(subgraphs_of(call.attrs)[0], inputs);
    for (size_t i = 0; i < ys; ++i) rows[i][t] = std::move(outputs[i]);
    for (size_t i = 0; i < carries; ++i) {
      rows[ys + carries + i][t] = std::exchange(inputs[xs + i], std::move(outputs[ys + i]));
    }
  }
  Tensors results;
  for (size_t i = 0; i < specs.size(); ++i) {
    const bool is_carry = i >= ys && i < ys + carries;
    results.push_back(is_carry           ? inputs[xs + i - ys]
                      : attrs.length > 0 ? stack(rows[i])
                                         : zeros(specs[i].shape, specs[i].dtype, specs[i].device));
  }
  return results;
}

// Dispatches a scan whose body has been traced on a row of each of `xs`, and on the carries.
std::vector<Tensor> dispatch_scan(Closure closure, const std::vector<Tensor>& xs, const std::vector<Tensor>& carries,
                                  int64_t length, bool reverse) {
  const size_t all_carries = carries.size() + closure.written;
  const size_t kept = closure.graphs[0].outputs.size();
  const ScanAttrs attrs{std::ssize(xs), static_cast<int64_t>(kept - all_carries), length, reverse};
  return closure.apply(joined({xs, carries}), [&](std::vector<Tensor> inputs) {
    if (inputs.empty()) {  // An op takes its device from its first input.
      Graph& graph = closure.graphs[0];
      inputs.push_back(tensor(0, DType::i64, device_of(graph).value_or(Device::cpu())));
      graph.inputs.push_back(graph.add_value(inputs[0].spec()));
    }
    std::vector<Tensor> results = dispatch_with_graphs(scan_op, inputs, attrs, std::move(closure.graphs));
    results.resize(kept);
    return results;
  });
}

// Runs the scan again, and returns the reads of all steps.
std::vector<Tensor> record_reads(const Vjp& v, const SavedReads& reads) {
  auto attrs = v.attrs().as<ScanAttrs>();
  Graph body = reads.recording();
  const int64_t first = attrs.ys;
  attrs.ys += std::ssize(body.outputs) - std::ssize(subgraphs_of(v.attrs())[0].outputs);
  const std::vector<Tensor> outputs = dispatch_with_graphs(scan_op, inputs_of(v), attrs, {std::move(body)});
  return {outputs.begin() + first, outputs.begin() + attrs.ys};
}

Tensors rule(Vjp& v) {
  using Span = std::span<const Tensor>;
  const auto attrs = v.attrs().as<ScanAttrs>();
  const LoopLists n(scan_op, v.attrs());
  const size_t history = n.first_history();
  const CarriedGradients carried(v, n.xs, n.ys, n.carries);
  const SavedReads reads(subgraphs_of(v.attrs())[0], n);
  const Graph body = reads.recalling();

  // The backward scan runs over the xs, the saved carries, whichever gradients of stacked outputs there are, and the
  // saved reads.
  std::vector<Tensor> sequences;
  std::vector<size_t> wanted_xs, seeded_outputs;
  for (size_t i = 0; i < n.xs; ++i) {
    sequences.push_back(v.input(i));
    if (v.wants(i)) wanted_xs.push_back(i);
  }
  for (size_t i = 0; i < n.carries; ++i) sequences.push_back(v.output(history + i));
  for (size_t i = 0; i < history + n.carries; ++i) {
    if ((i >= n.ys && i < history) || !v.grad(i).defined()) continue;
    sequences.push_back(v.grad(i));
    seeded_outputs.push_back(i);
  }
  const size_t first_read = sequences.size();
  std::vector<Tensor> rows = first_rows(sequences);
  for (const TensorSpec& read : specs_of(body, std::span(body.inputs).subspan(v.input_count()))) {
    rows.push_back(make_placeholder(read));
  }

  const FlatFunction step_back = [&](const std::vector<Tensor>& arguments) {
    const Span forward = Span(arguments).first(n.first_invariant());
    const Span recalled = Span(arguments).first(rows.size()).subspan(first_read);
    std::vector<Tensor> seeds(history + n.carries);
    for (size_t i = 0; i < seeded_outputs.size(); ++i) seeds[seeded_outputs[i]] = arguments[forward.size() + i];
    std::vector<Tensor> gradients =
        carried.step(body, joined({forward, inputs_of(v, forward.size()), recalled}), joined({Span(seeds).first(n.ys)}),
                     Span(arguments).subspan(rows.size()), wanted_xs);
    for (size_t i = 0; i < carried.positions.size() && carried.positions[i] < forward.size(); ++i) {
      const Tensor& through_history = seeds[history + carried.positions[i] - n.xs];
      if (through_history.defined()) gradients[wanted_xs.size() + i] += through_history;
    }
    return gradients;
  };
  Closure closure = trace_bodies(scan_op, {&step_back, 1}, joined({rows, carried.initial}));

  // The backward scan takes only the sequences that it reads, since a higher derivative has a gradient for each.
  Graph& backward = closure.graphs[0];
  if (!reads.empty()) SavedReads::forget_carries(backward);
  drop_unused(backward);
  const std::vector<size_t> uses = count_uses(backward);
  std::vector<bool> is_read(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) is_read[i] = uses[backward.inputs[i]] > 0;
  if (std::count(is_read.begin() + std::ssize(sequences), is_read.end(), true) > 0) {
    sequences = joined({sequences, record_reads(v, reads)});
  }
  keep_only(sequences, is_read);
  keep_only(backward.inputs, is_read);

  std::vector<Tensor> found =
      dispatch_scan(std::move(closure), sequences, carried.initial, attrs.length, !attrs.reverse);
  return carried.finish(v, std::move(found), Reach(attrs.length > 0), wanted_xs);
}

// The new loop carries the tangents beside the values. Its ys are the original ys and the carries before each step, and
// then the tangents of those.
Tensors forward_rule(const Jvp& j) {
  using Span = std::span<const Tensor>;
  const auto attrs = j.call.attrs.as<ScanAttrs>();
  const LoopLists n(scan_op, j.call.attrs);
  const std::vector<Tensor> inputs = inputs_of(j.call);
  const LoopTangents given(j, n.xs, n.carries);
  const Span tangents = given.inputs;
  const Places of_xs = places_of(tangents.first(n.xs)), of_carries = places_of(tangents.subspan(n.xs, n.carries));
  const Places of_ys(given.outputs.begin(), given.outputs.begin() + attrs.ys);
  const std::vector<Tensor> sequences = joined({Span(inputs).first(n.xs), packed(of_xs, tangents)});

  const auto step = [&](const std::vector<Tensor>& arguments) {
    const Span rows = Span(arguments).first(sequences.size()), carried = Span(arguments).subspan(sequences.size());
    const detail::Duals next =
        push_through(subgraphs_of(j.call.attrs)[0],
                     joined({rows.first(n.xs), carried.first(n.carries), Span(inputs).subspan(n.xs + n.carries)}),
                     joined({unpacked(of_xs, rows.subspan(n.xs)), unpacked(of_carries, carried.subspan(n.carries)),
                             tangents.subspan(n.xs + n.carries)}),
                     given.outputs);
    return joined({Span(next.values).first(n.ys), carried.first(n.carries), packed(of_ys, next.tangents),
                   carried.subspan(n.carries), Span(next.values).subspan(n.ys),
                   packed(of_carries, Span(next.tangents).subspan(n.ys))});
  };
  const std::vector<Tensor> initial = packed(of_carries, tangents.subspan(n.xs));
  const std::vector<Tensor> found = traced_scan(sequences, joined({Span(inputs).subspan(n.xs, n.carries), initial}),
                                                attrs.length, attrs.reverse, step);
  const Span final = Span(found).last(n.carries + initial.size());
  return as_results(
      joined({unpacked(of_ys, Span(found).subspan(n.first_history())), unpacked(of_carries, final.subspan(n.carries)),
              unpacked(of_carries, Span(found).last(initial.size() + final.size())), Span(found).first(n.ys),
              final.first(n.carries), Span(found).subspan(n.ys, n.carries)}));
}

// Inside the loop, the axis of steps comes before the axis of examples.
Tensors batch_rule(const Batch& b) {
  using Span = std::span<const Tensor>;
  const auto attrs = b.call.attrs.as<ScanAttrs>();
  const LoopLists n(scan_op, b.call.attrs);
  const Graph& body = subgraphs_of(b.call.attrs)[0];
  Examples inputs = examples_of(b);
  const std::vector<bool> batched = batch_carries(body, inputs, n.xs, n.carries, b.size);
  const auto swapped = [](const Tensor& x, bool has_examples) { return has_examples ? swapaxes(x, 0, 1) : x; };
  std::vector<Tensor> xs(n.xs);
  for (size_t i = 0; i < n.xs; ++i) xs[i] = swapped(b[i], b.has(i));

  const auto step = [&](const std::vector<Tensor>& arguments) {
    const Examples all{joined({arguments, Span(inputs.tensors).subspan(arguments.size())}), inputs.batched};
    const std::vector<Tensor> outputs = run_batched(function_of(body), all, batched, b.size);
    return joined({Span(outputs).first(n.ys), Span(arguments).subspan(n.xs), Span(outputs).subspan(n.ys)});
  };
  std::vector<Tensor> found =
      traced_scan(xs, joined({Span(inputs.tensors).subspan(n.xs, n.carries)}), attrs.length, attrs.reverse, step);
  for (size_t i = 0; i < n.ys + n.carries; ++i) found[i] = swapped(found[i], batched[i]);
  return as_results(
      joined({Span(found).first(n.ys), Span(found).last(n.carries), Span(found).subspan(n.ys, n.carries)}));
}

}  // namespace

constinit const Op scan_op{
    .name = "scan",
    .arity = Arity::at_least(1),
    .attributes = layout_of<ScanAttrs>(1),
    .infer = infer,
    .keep = keep::everything,
    .joint_vjp = rule,
    .decompose = decompose,
    .jvp = forward_rule,
    .batch = batch_rule,
};

std::vector<Tensor> first_rows(std::span<const Tensor> xs) {
  std::vector<Tensor> rows;
  for (const Tensor& x : xs) {
    rows.push_back(make_placeholder(
        TensorSpec::row_major("scan", {x.shape().begin() + 1, x.shape().end()}, x.dtype(), x.device())));
  }
  return rows;
}

std::vector<Tensor> traced_scan(const std::vector<Tensor>& xs, const std::vector<Tensor>& carries, int64_t length,
                                bool reverse, const FlatFunction& body) {
  Closure closure = trace_bodies(scan_op, {&body, 1}, joined({first_rows(xs), carries}));
  return dispatch_scan(std::move(closure), xs, carries, length, reverse);
}

}  // namespace reel::graph
