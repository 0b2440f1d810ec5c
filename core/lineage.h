// A tensor that was computed while no tape was recording remembers one trainable Variable that went into it. This is
// its lineage. A tape uses it to tell a constant from a forward pass that ran before the tape started.
#pragma once

#include <cstdint>

#include "reel/core/op.h"

namespace reel {

/// The unique number of that Variable, or 0 if there is none.
inline uint64_t lineage_of(const Tensor& tensor) { return tensor.node().lineage; }
uint64_t lineage_of(const Variable& variable);

/// `result` must be a new tensor that has not yet been returned.
inline void set_lineage(const Tensor& result, uint64_t lineage) { result.node().lineage = lineage; }

/// Gives the results the lineage of the last differentiable input that has a lineage.
inline void pass_lineage_on(const Call& call, const Tensors& results) {
  for (size_t i = call.inputs.size(); i-- > 0;) {
    if (lineage_of(call[i]) == 0 || !call.op.has_derivative(i)) continue;
    for (const Tensor& result : results) set_lineage(result, lineage_of(call[i]));
    return;
  }
}

}  // namespace reel
