// The passes that rewrite a graph before it is compiled. Each takes time linear in the graph's size, and changes
// results by rounding at most. Afterwards the graph has no derivatives.
#pragma once

#include "reel/graph/ir.h"

namespace reel::graph {

/// All of the passes below, in the graph and in the bodies of its control flow.
void optimize(Graph& graph);

/// Replaces each checkpoint by its graph, and each custom gradient by its results.
void inline_calls(Graph& graph);

/// Removes the nodes and constants that no output depends on.
void prune(Graph& graph);

/// Removes ops that only pass a value on: those that exist for gradients or layouts, and multiplications by 1.
void remove_identities(Graph& graph);

/// Computes now what depends only on constants, unless the result is large.
void fold_constants(Graph& graph);

/// Keeps one of each set of equal scalar constants, and of nodes with the same op, attributes and inputs.
void merge_common_subexpressions(Graph& graph);

/// Replaces groups of nodes by what a vendor library does in one call, or by a cheaper equivalent.
void match_patterns(Graph& graph);

/// Transposes the operands of a concatenation or a product, and not its result, where that lays the result out as its
/// reader needs it. match_patterns does this too, once it has made the concatenations.
void hoist_transposes(Graph& graph);

/// Gathers elementwise ops of one shape, and the sums of their results, into fused loops.
void fuse_loops(Graph& graph);

/// Whether a fused loop on its device can hold the node.
bool is_fusable(const Graph& graph, const Node& node);

/// On a GPU, joins a norm with the loop that reads its result, and a backward one with the loop that makes its
/// gradient.
void fuse_norms(Graph& graph);

}  // namespace reel::graph
