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

/// Graphs, and what they use beside their arguments. Every graph has these inputs and outputs:
///
///   inputs:  its arguments, the values of `variables`, `captures`
///   outputs: its results, the new values of the first `written` variables
struct Closure {
  std::vector<Graph> graphs;
  std::vector<Variable> variables;
  size_t written = 0;
  std::vector<Tensor> captures;

  std::vector<size_t> unreached_results;  ///< The gradients among the results whose sources were not reached.

  ModeValues modes_read;     ///< The graphs hold for these values only.
  ModeValues modes_written;  ///< As the functions left them.

  /// The graph gives a new Variable its initial value, so it is right for the first call only.
  bool initializes_variables = false;

  /// Reads the Variables, and gives `run` the arguments followed by the other inputs. From what that returns, assigns
  /// the last to the Variables, and returns the rest.
  std::vector<Tensor> apply(std::vector<Tensor> arguments, const FlatFunction& run) const;
};

/// Traces each function on placeholders like `arguments`. No Variable changes.
Closure trace_functions(std::span<const FlatFunction> functions, std::span<const Tensor> arguments);
inline Closure trace_function(const FlatFunction& function, std::span<const Tensor> arguments) {
  return trace_functions({&function, 1}, arguments);
}

/// Whether this thread is inside a function that is being traced.
bool is_tracing();

}  // namespace reel::graph
