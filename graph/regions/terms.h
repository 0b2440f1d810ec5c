// Turns the nodes of a statement into the terms of a nest. Views disappear into the strides of loads.
#pragma once

#include <span>

#include "reel/code/nest.h"
#include "reel/graph/regions/statements.h"

namespace reel::graph {

/// An array as a nest of `ndim` axes sees it through a map.
code::Array seen_through(const code::Array& array, const IndexMap& map, int64_t ndim);

/// The statement's nest, with a result for each root, whose array is not yet set. `arrays` has the array of each value
/// that the statement reads.
code::Nest nest_for(const Graph& graph, const Statement& statement, std::span<const code::Array> arrays);

}  // namespace reel::graph
