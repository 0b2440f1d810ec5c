// Tracing: running a C++ function on placeholders, and writing down the ops that it dispatches.
#pragma once

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "reel/core/mode.h"
#include "reel/core/tree.h"
#include "reel/graph/ir.h"

namespace reel::graph {

using ModeValues = std::vector<std::pair<Mode, int64_t>>;

/// Graphs, and what they use besides their arguments. Every graph has these inputs and outputs:
///
///   inputs:  its arguments, the values of `variables`, `captures`
///   outputs: its results, the new values of the first `written` variables
struct Closure {
  std::vector<Graph> graphs;
  std::vector<Variable> variables;
  size_t written = 0;
  std::vector<Tensor> captures;

  std::vector<size_t> unreached_results;  ///< The results that are gradients of sources which were not reached.

  ModeValues modes_read;     ///< The graphs are valid only for these values.
  ModeValues modes_written;  ///< The values that the functions left these modes with.

  /// The graph gives a new Variable its initial value, so it is right for the first call only.
  bool initializes_variables = false;

  /// Calls `run` with the arguments, the Variables' values and the captures. Assigns the last `written` results to the
  /// Variables, and returns the other results.
  std::vector<Tensor> apply(std::vector<Tensor> arguments, const FlatFunction& run) const;
};

/// Traces each function on placeholders with the specs of `arguments`. No Variable changes.
Closure trace_functions(std::span<const FlatFunction> functions, std::span<const Tensor> arguments);
inline Closure trace_function(const FlatFunction& function, std::span<const Tensor> arguments) {
  return trace_functions({&function, 1}, arguments);
}

}  // namespace reel::graph
