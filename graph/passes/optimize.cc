#include "reel/graph/control_nodes.h"
#include "reel/graph/passes/passes.h"

namespace reel::graph {
namespace {

void for_each_body(Graph& graph, void (*pass)(Graph&)) {
  for (Node& node : graph.nodes) {
    if (is_control_flow(*node.op)) edit_bodies(node, pass);
  }
}

}  // namespace

// Whether a loop becomes a region depends on its body, so all bodies are simplified before anything is fused.
void simplify(Graph& graph) {
  inline_calls(graph);
  prune(graph);
  remove_identities(graph);  // First, so that `zeros` folds to one repeated element.
  fold_constants(graph);
  expand_powers(graph);
  remove_identities(graph);
  merge_common_subexpressions(graph);
  prune(graph);
  simplify_bodies(graph);
  accumulate_in_place(graph);
  match_patterns(graph);
  expand_small_ops(graph);
  prune(graph);
  pool_norms(graph);
  order_updates(graph);
  for_each_body(graph, simplify);
}

void optimize(Graph& graph) {
  simplify(graph);
  fuse(graph);
}

void fuse(Graph& graph) {
  form_regions(graph);
  fuse_loops(graph);
  fuse_norms(graph);
  for_each_body(graph, fuse);
}

void fuse_kernels(Graph& graph) {
  fuse_loops(graph);
  for_each_body(graph, fuse_kernels);
}

}  // namespace reel::graph
