// How the CPU's kernels read broadcast inputs.
#pragma once

#include "reel/device/layout.h"

namespace reel::cpu {

/// A formula reads rows that are contiguous or one repeated element. Asks for any other input in `order`.
void require_simple_rows(Specs& inputs, const Shape& shape, const Shape& order);

/// Where the matrix of `operand` for the one at `index` of a result starts. Its leading axes broadcast to the result's.
inline int64_t matrix_offset(const TensorSpec& operand, const Shape& result, int64_t index) {
  int64_t offset = 0;
  for (int64_t axis = -3; axis >= -operand.ndim(); --axis) {
    if (operand.shape[axis] != 1) offset += index % result[axis] * operand.strides[axis];
    index /= result[axis];
  }
  return offset;
}

}  // namespace reel::cpu
