// The call op, through which a tape, forward mode and vmap run a graph compiled. The op holds a graph. Each transform
// derives another graph from that one, which is compiled and kept for the next call.
#pragma once

#include "reel/graph/ir.h"

namespace reel::graph {

/// A node that runs `body`, which must have an input. The caller fills in the node's inputs and outputs.
Node call_of(Graph body);

/// An equivalent graph to interpret, in which each run of nodes has become one call op. Two kinds of node stay:
///   - those whose derivative rules are the user's code or have side effects, and so must run in every backward pass;
///   - reads of a small part of a large input, since a call would return a gradient for all of that input.
Graph with_compiled_calls(Graph graph);

}  // namespace reel::graph
