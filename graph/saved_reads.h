// A scan's gradient runs each step again from the carries before it. If the body only reads and updates small parts of
// a large carry, the gradient needs just the values that were read. Those are saved instead of the carry's history.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "reel/graph/control_nodes.h"

namespace reel::graph {

/// The small values that a scan's body computes from its large carries, in branches and inner scans too.
class SavedReads {
 public:
  /// Keeps a reference to the body. Passes over a carry that a derivative rule needs whole, and one whose reads are not
  /// much smaller than itself.
  SavedReads(const Graph& body, const LoopLists& lists);

  bool empty() const { return reads_.empty(); }

  /// The body, with the reads as more ys after its own.
  Graph recording() const;

  /// The body, with the reads as more inputs after its own. It takes their values from there, but their gradients still
  /// flow to the carries. Whatever is traced from this graph must then go through `forget_carries`.
  Graph recalling() const;

  /// Cuts the recalled values off from the carries, so that what computed them is dead.
  static void forget_carries(Graph& graph);

  /// The bytes that each read takes in one step. A read is a value of the body, or of a graph inside it.
  using Reads = std::map<std::pair<const Graph*, Value>, size_t>;

 private:
  const Graph& body_;
  LoopLists lists_;
  Reads reads_;
};

}  // namespace reel::graph
