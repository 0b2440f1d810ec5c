// For a row whose op has several results.
#pragma once

#include "reel/reel.h"

namespace reel::testing {

/// The leaves of a tree as one vector.
Tensor joined(const auto& parts) {
  std::vector<Tensor> leaves = tree::leaves(parts);
  for (Tensor& leaf : leaves) leaf = flatten(leaf);
  return concat(leaves);
}

}  // namespace reel::testing
