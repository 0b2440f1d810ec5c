#include "reel/device/layout.h"

#include <algorithm>

namespace reel {

Strides broadcast_strides(const TensorSpec& input, const Shape& shape) {
  Strides strides(shape.size(), 0);
  for (int64_t axis = -input.ndim(); axis < 0; ++axis) {
    if (input.shape[axis] != 1) strides[axis] = input.strides[axis];
  }
  return strides;
}

Shape inherited_order(const Specs& inputs, const Shape& shape) {
  const auto repeated_axes = [&](const TensorSpec& input) {
    return std::ranges::count(broadcast_strides(input, shape), 0);
  };
  const TensorSpec& leader = *std::ranges::min_element(inputs, {}, repeated_axes);
  return TensorSpec{shape, broadcast_strides(leader, shape)}.axis_order();
}

void lay_out_joined(TensorSpec& output, const Specs& parts) {
  output.lay_out(std::ranges::max_element(parts, {}, &TensorSpec::size)->axis_order());
}

void lay_out_result(TensorSpec& output, const TensorSpec& input, ReduceAttrs attrs) {
  Shape order;
  for (const int64_t axis : input.axis_order()) {
    int64_t dropped_before = 0;
    for (int64_t earlier = 0; earlier < axis; ++earlier) dropped_before += !attrs.keepdims && attrs.axes.has(earlier);
    if (attrs.keepdims || !attrs.axes.has(axis)) order.push_back(axis - dropped_before);
  }
  output.lay_out(order);
}

TensorSpec with_reduced_axes(const TensorSpec& result, const Shape& shape, AxisSet axes) {
  TensorSpec spec = result;
  for (int64_t axis = 0; spec.ndim() < shape.ndim(); ++axis) {
    if (!axes.has(axis)) continue;
    spec.shape.insert(spec.shape.begin() + axis, 1);
    spec.strides.insert(spec.strides.begin() + axis, 0);
  }
  return spec;
}

void lay_out_sort(TensorSpec& output, TensorSpec& input, int64_t axis) {
  Shape order = input.axis_order();
  std::ranges::stable_partition(order, [&](int64_t other) { return other != axis; });
  input.lay_out(order);
  output.lay_out(order);
}

void lay_out_alike(TensorSpec& output, Specs& inputs) {
  output.lay_out(inputs[0].axis_order());
  for (TensorSpec& input : inputs) input.strides = output.strides;
}

void require_simple_rows(Specs& inputs, const Shape& shape, const Shape& order) {
  for (TensorSpec& input : inputs) {
    const Strides strides = broadcast_strides(input, shape);
    int64_t row_stride = 0;
    Shape own_order;
    for (const int64_t axis : order) {
      if (shape[axis] > 1) row_stride = strides[axis];
      if (const int64_t own_axis = axis - (shape.ndim() - input.ndim()); own_axis >= 0) own_order.push_back(own_axis);
    }
    if (row_stride != 0 && row_stride != 1) input.lay_out(own_order);
  }
}

}  // namespace reel
