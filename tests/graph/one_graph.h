// A traced graph that a test can put through single passes.
#pragma once

#include <initializer_list>
#include <source_location>
#include <string>

#include "reel/graph/schedule.h"
#include "tests/graph/side_by_side.h"

namespace reel::testing {

using Pass = void (*)(graph::Graph&);

/// Returns a program's graph after `passes`, and checks that the compiled graph gives the same results as eager code.
/// The program must use no Variable.
graph::Graph graph_after(std::initializer_list<Pass> passes, const Program& program, const List& arguments,
                         std::source_location caller = std::source_location::current());

/// The names of the graph's ops in order, such as "matmul fused(add relu)".
std::string ops_of(const graph::Graph& graph);

}  // namespace reel::testing
