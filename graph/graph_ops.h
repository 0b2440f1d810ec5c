// The control-flow ops, whose attributes are graphs, and the functions that their rules share.
#pragma once

#include <span>
#include <vector>

#include "reel/autograd/lists.h"
#include "reel/autograd/reach.h"
#include "reel/graph/tracer.h"

namespace reel::graph {

/// (predicate, operands...): runs the first graph on the operands if the predicate is true, and otherwise the second.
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

/// (carries..., invariants...): while the first carry is true, runs its graph on these inputs to get new carries.
extern const Op while_op;

/// (gradients..., carries..., invariants...): the backward pass of a while_op. The first graph is the loop's body,
/// which runs again to find the carries before each iteration. The second graph takes these three lists to new
/// gradients. It runs once for each iteration, from the last to the first.
extern const Op while_backward_op;

/// Like while_backward_op, with more graphs that go back and forth: a higher derivative of a while_op. See sweeps.h.
extern const Op while_sweeps_op;
struct SweepAttrs {
  int64_t sweeps;

  static constexpr auto fields() { return std::array{REEL_FIELD(SweepAttrs, sweeps)}; }
};

/// (operands...): runs its graph. A gradient computes the graph's values again instead of saving them.
extern const Op checkpoint_op;

/// Returns its input. The passes do not merge what is computed from the result with what was computed from the input.
extern const Op recompute_op;

/// Whether the op is the gradient of a while_op, of any order.
inline bool is_while_gradient(const Op& op) { return &op == &while_backward_op || &op == &while_sweeps_op; }

/// Whether the op's attributes hold graphs.
inline bool is_control_flow(const Op& op) {
  return &op == &checkpoint_op || &op == &cond_op || &op == &scan_op || &op == &while_op || is_while_gradient(op);
}

/// As AttrLayout::graphs, this says that the op's first attribute is the number of its graphs.
inline constexpr size_t counted_graphs = SIZE_MAX;
inline size_t graph_count(const AttrLayout& layout, const Attrs& words) {
  return layout.graphs == counted_graphs ? static_cast<size_t>(*words.begin()) : layout.graphs;
}

inline const std::vector<Graph>& subgraphs_of(const Attrs& attrs) { return attrs.object<Subgraphs>().graphs; }

/// Traces both branches, and dispatches one cond_op.
std::vector<Tensor> traced_cond(const Tensor& predicate, const FlatFunction& if_true, const FlatFunction& if_false);

/// Traces the body, and dispatches one while_op. The first carry is the condition.
std::vector<Tensor> traced_while(std::vector<Tensor> carries, const FlatFunction& body);

/// Traces the body, and dispatches one scan_op. `body` takes (x..., carries...) to (y..., carries...), and the result
/// is (ys..., carries...).
std::vector<Tensor> traced_scan(const std::vector<Tensor>& xs, const std::vector<Tensor>& carries, int64_t length,
                                bool reverse, const FlatFunction& body);

/// A placeholder for one row of each tensor.
std::vector<Tensor> first_rows(std::span<const Tensor> xs);

// The rest of this header serves the source files of these ops.

/// Traces the bodies of `op`. Throws if a body sets a mode, or constructs a Variable that outlives it.
Closure trace_bodies(const Op& op, std::span<const FlatFunction> bodies, std::span<const Tensor> arguments);

/// Dispatches `op` with `words` and `graphs` as its attributes.
std::vector<Tensor> dispatch_with_graphs(const Op& op, std::span<const Tensor> inputs, const Attrs& words,
                                         std::vector<Graph> graphs);

/// Returns the graphs of a call. Throws unless there are `count` of them.
const std::vector<Graph>& require_subgraphs(const Call& call, size_t count);

/// The row-major specs of some of a graph's values.
Specs specs_of(const Graph& graph, std::span<const Value> values);

/// The row-major specs of a call's inputs from position `first` on.
Specs input_specs(const Call& call, size_t first = 0);

/// Throws "`caller`: `what`: ..." unless both lists agree in shapes, dtypes and devices.
void require_alike(std::string_view caller, std::string_view what, std::span<const TensorSpec> a,
                   std::span<const TensorSpec> b);

/// The gradients for the graph's inputs at the positions `wanted`. An undefined output gradient is zero.
std::vector<Tensor> pull_back(const Graph& graph, std::vector<Tensor> inputs, std::span<const Tensor> output_gradients,
                              std::span<const size_t> wanted);

/// A function that interprets the graph. It keeps a reference to the graph.
inline FlatFunction function_of(const Graph& graph) {
  return [&graph](const std::vector<Tensor>& inputs) { return interpret(graph, inputs); };
}

/// The gradients that a loop's backward pass carries: one for each floating-point carry, and a running total for each
/// wanted invariant. If the body has control flow, one flag for each gradient follows them, which says whether any step
/// has reached that input.
struct CarriedGradients {
  /// The loop's carries are `count` inputs from `first_input` on, and as many outputs from `first_output` on.
  CarriedGradients(const Vjp& v, size_t first_input, size_t first_output, size_t count);

  /// Differentiates one iteration. `inputs` are the body's inputs, and `y_gradients` belong to the body's outputs
  /// before the carries. Returns the gradients of the inputs at `also_wanted`, and then the new carried gradients.
  std::vector<Tensor> step(const Graph& body, std::vector<Tensor> inputs, std::vector<Tensor> y_gradients,
                           std::span<const Tensor> carried, std::vector<size_t> also_wanted = {}) const;

  /// Returns the gradients of all the loop's inputs. `found` holds the gradients of the inputs at `also_wanted`, and
  /// then the final carried gradients. `runs` says whether the body ran at all.
  Tensors finish(const Vjp& v, std::vector<Tensor> found, const Reach& runs,
                 std::span<const size_t> also_wanted = {}) const;

  std::vector<size_t> positions;  ///< The inputs of the loop that have a carried gradient.
  std::vector<Tensor> initial;
  size_t first_carry;
  size_t carry_count;
};

}  // namespace reel::graph
