// The ops that only tracing makes: control flow, whose attributes are graphs.
#pragma once

#include <span>
#include <vector>

#include "reel/autograd/lists.h"
#include "reel/autograd/reach.h"
#include "reel/graph/tracer.h"

namespace reel::graph {

/// (predicate, operands...): the outputs of the first graph or of the second, on the operands.
extern const Op cond_op;

/// (xs..., carries..., invariants...) gives (ys..., final carries..., the carries before each step...).
/// Its graph takes (x..., carries..., invariants...) to (y..., carries...).
extern const Op scan_op;
struct ScanAttrs {
  int64_t xs;
  int64_t ys;
  int64_t length;
  Flag reverse;

  static constexpr auto fields() {
    return std::array{REEL_FIELD(ScanAttrs, xs), REEL_FIELD(ScanAttrs, ys), REEL_FIELD(ScanAttrs, length),
                      REEL_FIELD(ScanAttrs, reverse)};
  }
};

/// (carries..., invariants...): applies its graph, from those to new carries, while the first carry is true.
extern const Op while_op;

/// (gradients..., carries..., invariants...): runs the while_op of its first graph, and then its second graph, from
/// those three lists to new gradients, on the carries before each iteration, from the last to the first.
extern const Op while_backward_op;

/// (operands...): the outputs of its graph, whose values a gradient computes again and does not keep.
extern const Op checkpoint_op;

/// Its input. What is computed from it is not merged with what was computed from the input.
extern const Op recompute_op;

/// Whether the op's attributes hold graphs.
inline bool is_control_flow(const Op& op) {
  return &op == &checkpoint_op || &op == &cond_op || &op == &scan_op || &op == &while_op || &op == &while_backward_op;
}

inline const std::vector<Graph>& subgraphs_of(const Attrs& attrs) { return attrs.object<Subgraphs>().graphs; }

/// These trace their functions, and dispatch one op.
std::vector<Tensor> traced_cond(const Tensor& predicate, const FlatFunction& if_true, const FlatFunction& if_false);
std::vector<Tensor> traced_while(std::vector<Tensor> carries, const FlatFunction& body);

/// `body` takes (x..., carries...) to (y..., carries...), and the result is (ys..., carries...).
std::vector<Tensor> traced_scan(const std::vector<Tensor>& xs, const std::vector<Tensor>& carries, int64_t length,
                                bool reverse, const FlatFunction& body);

/// A placeholder for one row of each tensor.
std::vector<Tensor> first_rows(std::span<const Tensor> xs);

// What the ops' own files share.

/// Traces the bodies of `op`.
Closure trace_bodies(const Op& op, std::span<const FlatFunction> bodies, std::span<const Tensor> arguments);

std::vector<Tensor> dispatch_with_graphs(const Op& op, std::span<const Tensor> inputs, const Attrs& words,
                                         std::vector<Graph> graphs);

/// The graphs of a call, which must have `count` of them.
const std::vector<Graph>& require_subgraphs(const Call& call, size_t count);

/// The row-major specs of some of a graph's values, and of a call's inputs from `first` on.
Specs specs_of(const Graph& graph, std::span<const Value> values);
Specs input_specs(const Call& call, size_t first = 0);

/// Throws "`caller`: `what`: ..." unless both lists agree in shapes, dtypes and devices.
void require_alike(std::string_view caller, std::string_view what, std::span<const TensorSpec> a,
                   std::span<const TensorSpec> b);

/// The gradients for the graph's inputs at the positions `wanted`. An undefined output gradient is zero.
std::vector<Tensor> pull_back(const Graph& graph, std::vector<Tensor> inputs, std::span<const Tensor> output_gradients,
                              std::span<const size_t> wanted);

/// A graph as a function.
inline FlatFunction function_of(const Graph& graph) {
  return [&graph](const std::vector<Tensor>& inputs) { return interpret(graph, inputs); };
}

/// The gradients that a loop's backward pass carries: one for each floating-point carry, and a running total for each
/// wanted invariant. If the body has control flow, a flag follows for each of them: whether any step has reached it.
struct CarriedGradients {
  /// The loop's carries are `count` inputs from `first_input` on, and as many outputs from `first_output` on.
  CarriedGradients(const Vjp& v, size_t first_input, size_t first_output, size_t count);

  /// One step back. `inputs` are the body's, and `y_gradients` are for its outputs before the carries. Gives the
  /// gradients for the inputs at `also_wanted`, and then the new carried ones.
  std::vector<Tensor> step(const Graph& body, std::vector<Tensor> inputs, std::vector<Tensor> y_gradients,
                           std::span<const Tensor> carried, std::vector<size_t> also_wanted = {}) const;

  /// The gradients of the loop's inputs, from those at `also_wanted` and then the last carried ones. `runs` is whether
  /// the body has run at all.
  Tensors finish(const Vjp& v, std::vector<Tensor> found, const Reach& runs,
                 std::span<const size_t> also_wanted = {}) const;

  std::vector<size_t> positions;  ///< Among the loop's inputs.
  std::vector<Tensor> initial;
  size_t first_carry;
  size_t carry_count;
};

}  // namespace reel::graph
