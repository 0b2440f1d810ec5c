// A region is a part of a graph that runs as one function of generated machine code.
#pragma once

#include "reel/graph/ir.h"

namespace reel::graph {

struct Region final : AttrObject {
  explicit Region(Graph inside);

  /// The ops, such as "[multiply add tanh]".
  std::string summary() const override;

  Graph graph;
  bool may_fail;
};

/// Runs a Region. Where no code can be generated for it, its nodes run as kernels.
extern const Op region_op;

}  // namespace reel::graph
