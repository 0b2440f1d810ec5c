// Compiles a program, and runs it in memory where any access beyond a buffer is a crash.
#pragma once

#include <functional>
#include <optional>
#include <source_location>
#include <vector>

#include "reel/graph/ir.h"
#include "tests/support/expect.h"

namespace reel::testing {

using List = std::vector<Tensor>;
using Program = std::function<List(const List&)>;

/// The program's graph after all passes.
graph::Graph optimized(const Program& program, const List& arguments);

/// Whether this machine generates code. If it does not, a test can still compare results.
bool has_machine_code();

/// The number of regions in the graph and in its bodies.
size_t count_regions(const graph::Graph& graph);

/// On each instruction set, checks that the compiled program gives what eager code gives: by default exactly, even in
/// the signs of zeros. Each buffer starts at a guard page in one run, and ends at one in another. The inputs are
/// read-only. Returns the optimised graph.
graph::Graph expect_as_eager(const Program& program, const List& arguments, std::optional<Tolerance> tolerance = {},
                             std::source_location caller = std::source_location::current());

}  // namespace reel::testing
