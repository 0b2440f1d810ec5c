// The passes that rewrite a graph before it is compiled. Each takes time linear in the graph's size, and changes
// results by rounding at most. A graph cannot be differentiated after the passes.
#pragma once

#include "reel/core/backend.h"
#include "reel/graph/tracer.h"

namespace reel::graph {

/// Runs all the passes below, on the graph and on the bodies of its control flow.
void optimize(Graph& graph);

/// The first half of `optimize`: all the passes that come before `fuse`.
void simplify(Graph& graph);

/// Replaces each checkpoint by its graph, and each custom gradient by its results.
void inline_calls(Graph& graph);

/// Removes the nodes and constants that no output depends on.
void prune(Graph& graph);

/// Removes ops that only pass a value on: those that exist for gradients or layouts, and multiplications by 1.
void remove_identities(Graph& graph);

/// Replaces the nodes that depend only on constants by their results, unless a result is large.
void fold_constants(Graph& graph);

/// Keeps one of each set of equal scalar constants, and of nodes with the same op, attributes and inputs.
void merge_common_subexpressions(Graph& graph);

/// Like prune, but also removes the unused operands, results, carries, xs and ys of cond, while_loop and scan. The
/// graph can still be differentiated afterwards.
void drop_unused(Graph& graph);

/// Moves the work that is the same in every iteration out of the graph's loops.
void hoist_invariants(Graph& graph);

/// Turns `total + scatter_add(zeros, ...)` into a scatter_add on the total. It also finds the zeros behind reshapes,
/// behind the gradient of a small slice, in a branch, and at the start of a loop.
void accumulate_in_place(Graph& graph);

/// Passes small constants into the bodies of control flow, simplifies the bodies, and runs the three passes above.
void simplify_bodies(Graph& graph);

/// Replaces groups of nodes by a fused op that the back end prefers, or by a cheaper equivalent.
void match_patterns(Graph& graph);

/// If the back end prefers it, fuses a batch norm with the max pool that reads its result, and likewise their
/// gradients.
void pool_norms(Graph& graph);

/// Replaces powers whose exponent is a small constant, whole or half, by products and square roots.
void expand_powers(Graph& graph);

/// Where the back end generates code, replaces small ops that it could only call by their decompositions.
void expand_small_ops(Graph& graph);

/// The last passes, on the graph and on its bodies: form_regions, and then fuse_loops and fuse_norms on what is left.
void fuse(Graph& graph);

/// Like fuse, but makes no regions.
void fuse_kernels(Graph& graph);

/// Where the back end generates code, gathers nodes into regions. See regions/region.h.
void form_regions(Graph& graph);

/// Gathers elementwise ops of one shape, and the sums of their results, into fused loops.
void fuse_loops(Graph& graph);

/// If the back end prefers it, fuses a norm with the loop that reads its result. A backward norm is also fused with the
/// loop that computes its incoming gradient.
void fuse_norms(Graph& graph);

/// Moves the reads of a large tensor ahead of the node that updates it, where that is cheap, so that the node can run
/// in place. It belongs after any pass that changes the order of the nodes, so choose_layouts runs it.
void order_updates(Graph& graph);

/// For each of the node's first outputs, the input that it starts from and may change only a part of: the target of a
/// scatter, the initial value of a carry, or an operand that a branch passes on.
std::vector<std::optional<size_t>> updated_inputs(const Node& node);

// What several passes need.

/// For each value, its tensor if it is a constant.
std::vector<Tensor> constants_by_value(const Graph& graph);

/// The number that all elements of a constant are, if it is one element that is perhaps broadcast.
std::optional<double> repeated_number(const Tensor& constant);

/// The graph of a function that uses no Variable, traced without autocast.
Graph trace_exactly(const FlatFunction& function, std::span<const Tensor> operands);

/// The node's Op::decompose.
FlatFunction decomposition_of(const Node& node);

// The passes' questions to the back end. They throw for a device that cannot be used, so ask only about a node that
// could really be fused.

/// Whether the graph computes something, on a single device that generates code.
bool generates_code(const Graph& graph);

/// Whether a fused loop on the node's device can hold the node.
bool is_fusable(const Graph& graph, const Node& node);

/// Whether the device of `result` prefers to compute it with `fused_op`.
inline bool is_preferred(const Op& fused_op, const TensorSpec& result) {
  return backend_for(result.device).prefers(fused_op, result.dtype);
}

}  // namespace reel::graph
