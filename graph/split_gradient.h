// A graph's gradient in two parts that run at different times: a forward graph, which also returns the values that the
// derivative rules read, and a backward graph, which takes those values.
#pragma once

#include <cstdint>
#include <vector>

#include "reel/graph/transformed_graphs.h"

namespace reel::graph {

/// Traces a function that uses no Variable, unseen by the active interceptors. What it captures becomes constants.
Graph pure_graph(const FlatFunction& function, const Specs& inputs);

/// Which outputs have a derivative with respect to the `chosen` values. Those are the inputs, and then optionally the
/// first outputs.
Places dependent_outputs(const Graph& graph, const Places& chosen);

/// The graph with more outputs after its results: the values to save for the gradients of the `tracked` inputs.
Graph forward_graph(const Graph& graph, const Places& tracked);

/// Whether a backward pass reaches a source; see Reach.
enum class Reached : uint8_t { never, always, by_flag };

struct BackwardGraph {
  /// Its outputs are the gradients of the wanted values that can be reached, each followed by its flag if it has one.
  Graph graph;

  /// Its inputs, as a choice from: the forward graph's inputs, the gradients of the seeded outputs, and all outputs.
  Places takes;

  std::vector<Reached> reached;  ///< For each wanted value.
};

/// The backward graph for a graph that forward_graph made. `seeded` says which outputs have a gradient. `wanted` covers
/// the inputs and then the results. A result's gradient counts only what flows back from the graph's own nodes.
BackwardGraph backward_graph(const Graph& forward, const Places& tracked, const Places& seeded, Places wanted);

}  // namespace reel::graph
