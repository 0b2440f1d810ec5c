// The call op, through which a tape, forward mode and vmap run a graph compiled. The op holds a graph. Each transform
// derives another graph from that one, which is compiled and kept for the next call.
#pragma once

#include "reel/graph/ir.h"

namespace reel::graph {

/// An equivalent graph to interpret, in which each run of nodes has become one call op. A node whose derivative rules
/// are the user's code, or have side effects, stays as it is: those rules must run in every backward pass.
Graph with_compiled_calls(Graph graph);

}  // namespace reel::graph
