// The memory layouts that kernels choose for their outputs and request for their inputs, on every device. A kernel
// requests a layout by changing a spec in its KernelRequest.
#pragma once

#include <utility>

#include "reel/core/op.h"
#include "reel/ops/internal/primitives.h"

namespace reel {

/// The strides of `input` once it is broadcast to `shape`.
Strides broadcast_strides(const TensorSpec& input, const Shape& shape);

/// Returns the memory order for the axes of `shape`. It is the order of the first input among those that are broadcast
/// the least, so channels-last stays channels-last.
Shape inherited_order(const Specs& inputs, const Shape& shape);

/// Gives a concatenation the axis order of its largest part, so that as many elements as possible are copied in order.
void lay_out_joined(TensorSpec& output, const Specs& parts);

/// Gives a reduction's result the axis order of its input.
void lay_out_result(TensorSpec& output, const TensorSpec& input, ReduceAttrs attrs);

/// Returns a reduction's result with the reduced axes put back at size 1, so that it broadcasts to the input's `shape`.
TensorSpec with_reduced_axes(const TensorSpec& result, const Shape& shape, AxisSet axes);

/// Requests the input and the result of a sort with `axis` innermost. The other axes keep their order.
void lay_out_sort(TensorSpec& output, TensorSpec& input, int64_t axis);

/// Requests a dense result with the axis order of the first input, and all inputs in that same layout.
void lay_out_alike(TensorSpec& output, Specs& inputs);

/// Requests a tensor of shape [batch, channels, ...] with the channels innermost.
inline void lay_out_channels_last(TensorSpec& spec) {
  Shape order{0};
  for (int64_t axis = 2; axis < spec.ndim(); ++axis) order.push_back(axis);
  order.push_back(1);
  spec.lay_out(order);
}

/// Requests a tensor in another dtype. Its axes keep their order.
inline void convert_to(TensorSpec& spec, DType dtype) {
  if (std::exchange(spec.dtype, dtype) != dtype) spec.lay_out(spec.axis_order());
}

/// The CPU's formulas read rows that are contiguous, or that repeat one element. Requests any other input in `order`.
void require_simple_rows(Specs& inputs, const Shape& shape, const Shape& order);

/// Returns the offset of the matrix of `operand` that goes with matrix number `index` of a result. The operand's
/// leading axes broadcast to the result's.
inline int64_t matrix_offset(const TensorSpec& operand, const Shape& result, int64_t index) {
  int64_t offset = 0;
  for (int64_t axis = -3; axis >= -operand.ndim(); --axis) {
    if (operand.shape[axis] != 1) offset += index % result[axis] * operand.strides[axis];
    index /= result[axis];
  }
  return offset;
}

}  // namespace reel
