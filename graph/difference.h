// Compares two recordings of one function.
#pragma once

#include <optional>
#include <string>

#include "reel/graph/tracer.h"

namespace reel::graph {

/// The first thing that `now` does otherwise than `before`, such as "multiply now takes 0.01, where it took 0.1"; or
/// nothing. Tensors are compared by their bits, and Variables by identity. Each closure has one graph.
std::optional<std::string> first_difference(const Closure& before, const Closure& now);

/// For a recording in which captured tensors or Variables have been replaced: the same, but only among the constants
/// and attributes, and only if the ops and their shapes are as before.
std::optional<std::string> difference_beside_replacements(const Closure& before, const Closure& now);

}  // namespace reel::graph
