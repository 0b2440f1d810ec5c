// Each tensor knows one trainable Variable that it was computed from while no tape looked on. So a tape can tell a
// forward pass that it has missed from a constant.
#pragma once

#include <cstdint>

#include "reel/core/op.h"

namespace reel {

/// The number of that Variable, which no other ever has; or 0.
inline uint64_t lineage_of(const Tensor& tensor) { return tensor.node().lineage; }
uint64_t lineage_of(const Variable& variable);

/// `result` is new, and has not yet been returned.
inline void set_lineage(const Tensor& result, uint64_t lineage) { result.node().lineage = lineage; }

/// Gives the results the lineage of the last input that has one, and a derivative.
inline void pass_lineage_on(const Call& call, const Tensors& results) {
  for (size_t i = call.inputs.size(); i-- > 0;) {
    if (lineage_of(call[i]) == 0 || !call.op.has_derivative(i)) continue;
    for (const Tensor& result : results) set_lineage(result, lineage_of(call[i]));
    return;
  }
}

}  // namespace reel
