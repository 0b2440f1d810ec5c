#include "reel/graph/graph_ops.h"
#include "reel/graph/passes/passes.h"

namespace reel::graph {

void optimize(Graph& graph) {
  inline_calls(graph);
  prune(graph);
  remove_identities(graph);  // First, so that `zeros` folds to one repeated element.
  fold_constants(graph);
  remove_identities(graph);
  merge_common_subexpressions(graph);
  prune(graph);
  simplify_bodies(graph);
  accumulate_in_place(graph);
  match_patterns(graph);
  prune(graph);
  pool_norms(graph);
  fuse_loops(graph);
  fuse_norms(graph);

  for (Node& node : graph.nodes) {
    if (!is_control_flow(*node.op)) continue;
    std::vector<Graph> bodies = subgraphs_of(node.attrs);
    for (Graph& body : bodies) optimize(body);
    node.attrs = Attrs(node.attrs, std::make_shared<Subgraphs>(std::move(bodies)));
  }
}

}  // namespace reel::graph
