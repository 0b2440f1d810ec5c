// What the code that rewrites graphs needs to know about a control-flow node: where its lists lie, and how to replace
// its bodies.
#pragma once

#include <memory>
#include <vector>

#include "reel/graph/graph_ops.h"

namespace reel::graph {

/// How many tensors each list of a loop holds. Its body takes (x..., carries..., invariants...) to (y..., carries...).
/// Only a scan has xs and ys. For the gradient of a while_op, this describes the last graph.
struct LoopLists {
  LoopLists(const Op& op, const Attrs& attrs) {
    if (&op == &scan_op) xs = attrs.as<ScanAttrs>().xs, ys = attrs.as<ScanAttrs>().ys;
    carries = subgraphs_of(attrs).back().outputs.size() - ys;
  }
  explicit LoopLists(const Node& loop) : LoopLists(*loop.op, loop.attrs) {}

  size_t first_invariant() const { return xs + carries; }

  /// The position of the first of a scan's outputs that hold the carries before each step.
  size_t first_history() const { return ys + carries; }

  size_t xs = 0, ys = 0, carries = 0;
};

inline bool is_loop(const Node& node) {
  return node.op == &scan_op || node.op == &while_op || is_while_gradient(*node.op);
}

/// The spec of `length` tensors like `step`, stacked along a new first axis.
inline TensorSpec stacked(TensorSpec step, int64_t length) {
  step.shape.insert(step.shape.begin(), length);
  return TensorSpec::row_major("scan", step.shape, step.dtype, step.device);
}

/// Bodies are shared between nodes and never change, so a node gets new ones.
inline void set_bodies(Node& node, Attrs words, std::vector<Graph> bodies) {
  node.attrs = Attrs(std::move(words), std::make_shared<Subgraphs>(std::move(bodies)));
}

/// Calls `edit` on a copy of each of the node's bodies, and gives the copies to the node.
void edit_bodies(Node& node, const auto& edit) {
  std::vector<Graph> bodies = subgraphs_of(node.attrs);
  for (Graph& body : bodies) edit(body);
  set_bodies(node, node.attrs, std::move(bodies));
}

/// Removes the elements of `list` that are false in `kept`. Those beyond its end stay.
template <class List>
void keep_only(List& list, const std::vector<bool>& kept) {
  List chosen;
  for (size_t i = 0; i < list.size(); ++i) {
    if (i >= kept.size() || kept[i]) chosen.push_back(std::move(list[i]));
  }
  list = std::move(chosen);
}

}  // namespace reel::graph
