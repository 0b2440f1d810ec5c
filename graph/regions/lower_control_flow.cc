// Loops and branches as generated code. A tiny carry lives in registers, and any other is updated in place.

#include <algorithm>

#include "reel/graph/control_nodes.h"
#include "reel/graph/passes/passes.h"
#include "reel/graph/regions/lowering.h"

namespace reel::graph {
namespace {

using code::Array;
using code::Regs;

// The graph without the outputs that are not `kept`.
Graph with_outputs(Graph graph, const std::vector<bool>& kept) {
  keep_only(graph.outputs, kept);
  prune(graph);
  return graph;
}

// The pointer to each element of a tiny array, in row-major order.
std::vector<code::Pointer> elements_of(const Array& array, const Shape& shape) {
  std::vector<code::Pointer> pointers(code::size_of(shape), array.first);
  for (int64_t i = 0; i < std::ssize(pointers); ++i) {
    for (int64_t axis = shape.ndim() - 1, rest = i; axis >= 0; rest /= shape[axis--]) {
      pointers[i].offset += rest % shape[axis] * array.strides[axis] * array.item_bytes();
    }
  }
  return pointers;
}

void load_all(code::Builder& builder, const Array& array, const Shape& shape, Regs& values) {
  for (const code::Pointer& element : elements_of(array, shape)) {
    values.push_back(builder.convert(builder.load(element, array.dtype), code::register_dtype(array.dtype)));
  }
}

void store_all(code::Builder& builder, const Array& array, const Shape& shape, Regs::const_iterator& next) {
  for (const code::Pointer& element : elements_of(array, shape)) builder.store(element, array.dtype, *next++);
}

}  // namespace

void Lowering::lower_cond(const Node& node) {
  const std::vector<Graph>& branches = subgraphs_of(node.attrs);
  const code::Reg predicate = builder_.load(arrays_[node.inputs[0]].first, DType::boolean);
  std::vector<Array> operands, results;
  for (const Value input : std::span(node.inputs).subspan(1)) operands.push_back(arrays_[input]);
  const std::vector<std::optional<size_t>> updated = updated_inputs(node);
  std::vector<bool> used;
  for (const Value output : node.outputs) {
    const std::optional<size_t> input = updated[used.size()];
    if (!used.emplace_back(is_used(output))) continue;
    if (input && (is_outermost_ || is_free(arrays_[node.inputs[*input]]))) {
      operands[*input - 1] = updatable(node, node.inputs[*input], output);
    } else {
      place(output, row_major(output), [](const Array&) { return true; });
    }
    results.push_back(arrays_[output]);
  }
  const auto arm = [&](size_t i) {
    return [&, i] { Lowering(builder_, with_outputs(branches[i], used), operands, results).run(); };
  };
  builder_.branch(predicate, arm(0), arm(1));
}

// A while_loop is like a scan with no xs, ys or histories, whose first carry takes the place of the counter.
void Lowering::lower_loop(const Node& node) {
  const bool is_scan = node.op == &scan_op;
  const ScanAttrs attrs = is_scan ? node.attrs.as<ScanAttrs>() : ScanAttrs{0, 0, 1};
  const Graph& whole = subgraphs_of(node.attrs)[0];
  const LoopLists lists(node);
  const size_t xs = lists.xs, ys = lists.ys, carry_count = lists.carries;
  const auto shape_of = [&](size_t carry) -> const Shape& { return whole.values[whole.outputs[ys + carry]].shape; };
  const auto in_registers = [&](size_t carry) {
    return code::is_tiny(shape_of(carry)) && code::has_registers(whole.values[whole.outputs[ys + carry]].dtype);
  };

  std::vector<Array> inputs;
  for (const Value input : node.inputs) {
    // The body might otherwise copy an invariant in each iteration, to reshape it.
    const bool is_invariant = inputs.size() >= lists.first_invariant();
    const bool is_plain = spec_of(input).is_contiguous() || graph_.values[input].ndim() == 1 ||
                          std::ranges::count(arrays_[input].strides, 0) == graph_.values[input].ndim();
    inputs.push_back(is_invariant && !is_plain ? copied(input) : arrays_[input]);
  }
  Regs initial;
  if (is_scan) initial.push_back(builder_.index(0));
  std::vector<code::BufferId> written;
  for (size_t i = 0; i < carry_count; ++i) {
    Array& carry = inputs[xs + i];
    if (in_registers(i)) {
      load_all(builder_, carry, shape_of(i), initial);
      continue;
    }
    carry = updatable(node, node.inputs[xs + i], node.outputs[ys + i]);
    written.push_back(carry.first.buffer);
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const bool is_stacked = i < ys || i >= lists.first_history();
    if (is_stacked && is_used(node.outputs[i])) written.push_back(place(node.outputs[i]).first.buffer);
  }

  const Regs carried =
      builder_.begin_loop(initial, is_scan ? builder_.index(attrs.length) : code::no_reg, written, attrs.length);
  const auto row_of = [&](Array array) {
    const int64_t bytes = array.strides[0] * array.item_bytes();
    array.strides.erase(array.strides.begin());
    if (attrs.reverse) array.first.offset += (attrs.length - 1) * bytes;
    if (bytes != 0) array.first.steps.push_back({carried[0], attrs.reverse ? -bytes : bytes});
    return array;
  };
  for (size_t i = 0; i < xs; ++i) inputs[i] = row_of(inputs[i]);
  std::vector<bool> kept(whole.outputs.size(), true);
  std::vector<Array> results;
  for (size_t i = 0; i < ys; ++i) {
    kept[i] = is_used(node.outputs[i]);
    if (kept[i]) results.push_back(row_of(arrays_[node.outputs[i]]));
  }
  auto next_register = carried.begin() + (is_scan ? 1 : 0);
  for (size_t i = 0; i < carry_count; ++i) {
    const TensorSpec spec = row_major(node.outputs[ys + i]);
    if (in_registers(i)) store_all(builder_, inputs[xs + i] = temporary(spec), spec.shape, next_register);
    results.push_back(in_registers(i) ? temporary(spec) : inputs[xs + i]);
    if (const size_t history = lists.first_history() + i; is_scan && is_used(node.outputs[history])) {
      copy(inputs[xs + i], row_of(arrays_[node.outputs[history]]), spec.shape);
    }
  }

  const Graph body = with_outputs(whole, kept);
  Lowering iteration(builder_, body, inputs, results);
  for (size_t i = 0; i < carry_count; ++i) iteration.donate(inputs[xs + i].first.buffer);
  iteration.run();

  Regs next;
  if (is_scan) next.push_back(builder_.compute_index(code::Code::index_add, {carried[0], builder_.index(1)}));
  for (size_t i = 0; i < carry_count; ++i) {
    if (in_registers(i)) load_all(builder_, results[results.size() - carry_count + i], shape_of(i), next);
  }
  const Regs finals = builder_.end_loop(next);
  next_register = finals.begin() + (is_scan ? 1 : 0);
  for (size_t i = 0; i < carry_count; ++i) {
    if (in_registers(i)) store_all(builder_, place(node.outputs[ys + i]), shape_of(i), next_register);
  }
}

}  // namespace reel::graph
