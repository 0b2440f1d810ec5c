// Divides a graph into statements, whose results lie in memory. The values between them are computed where they are
// used, and are never stored.
#pragma once

#include <vector>

#include "reel/graph/regions/roles.h"

namespace reel::graph {

/// A single node whose operands lie in memory, or else a nest: one pass over `shape` that computes several nodes.
struct Statement {
  std::optional<Role> role;  ///< The role of the single node. A nest has none.

  std::vector<const Node*> roots = {};  ///< The nodes whose results are stored.
  std::vector<const Node*> nodes = {};  ///< All its nodes. Another nest may compute some of them again.
  std::vector<Value> reads = {};

  Shape shape = {};
  AxisSet reduced = {};
};

/// The statements, in an order in which they can run. They point into the graph.
std::vector<Statement> plan_statements(const Graph& graph);

/// For each value, whether it is *pairwise*: made by a few fusable ops from much smaller values, as the differences of
/// all pairs of points are. Such a value is cheaper to compute again than to store.
std::vector<bool> find_pairwise(const Graph& graph);

/// Whether a statement in the body of a loop or a branch is small, so that the loop gains from being generated code.
bool is_small(const Graph& graph, const Statement& statement);

}  // namespace reel::graph
