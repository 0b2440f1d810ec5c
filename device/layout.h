// How the kernels of every device choose layouts, and ask for them.
#pragma once

#include <utility>

#include "reel/core/op.h"
#include "reel/ops/internal/primitives.h"

namespace reel {

/// The strides of `input` once it is broadcast to `shape`.
Strides broadcast_strides(const TensorSpec& input, const Shape& shape);

/// An order in which to nest the axes of `shape`: that of the first of the inputs that are broadcast the least, so
/// channels-last stays channels-last.
Shape inherited_order(const Specs& inputs, const Shape& shape);

/// Nests the axes of a concatenation as those of its largest part are, so that the most elements are copied in order.
void lay_out_joined(TensorSpec& output, const Specs& parts);

/// Nests the axes of a reduction's result as they are nested in its input.
void lay_out_result(TensorSpec& output, const TensorSpec& input, ReduceAttrs attrs);

/// Such a result with the reduced axes in their places, at size 1, so that it broadcasts to the input's `shape`.
TensorSpec with_reduced_axes(const TensorSpec& result, const Shape& shape, AxisSet axes);

/// Asks for the input and the result of a sort with `axis` innermost, and the other axes nested as they are.
void lay_out_sort(TensorSpec& output, TensorSpec& input, int64_t axis);

/// Asks for a dense result whose axes nest as those of the first input do, and for all inputs like it.
void lay_out_alike(TensorSpec& output, Specs& inputs);

/// Asks for a tensor of shape [batch, channels, ...] with the channels innermost.
inline void lay_out_channels_last(TensorSpec& spec) {
  Shape order{0};
  for (int64_t axis = 2; axis < spec.ndim(); ++axis) order.push_back(axis);
  order.push_back(1);
  spec.lay_out(order);
}

/// Asks for a tensor in another dtype, with its axes nested as they are.
inline void convert_to(TensorSpec& spec, DType dtype) {
  if (std::exchange(spec.dtype, dtype) != dtype) spec.lay_out(spec.axis_order());
}

}  // namespace reel
