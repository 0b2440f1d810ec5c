// Tables of positions and weights along one axis, which are computed on the host from shapes alone.
#pragma once

#include <string_view>

#include "reel/core/tensor_memory.h"
#include "reel/ops/gather.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/view.h"

namespace reel::spatial {

/// The vector whose element `i` is `element(i)`. Its dtype is that of the function's result.
Tensor tabulate(std::string_view caller, int64_t count, Device device, const auto& element) {
  using T = decltype(element(int64_t{}));
  const Tensor table = allocate(TensorSpec::row_major(caller, {count}, dtype_of<T>()));
  auto* data = static_cast<T*>(table.node().data);
  for (int64_t i = 0; i < count; ++i) data[i] = element(i);
  return placed_on(table, device);
}

/// Reshapes a vector so that it broadcasts along `axis`, which is negative.
inline Tensor along(const Tensor& vector, int64_t axis) {
  return reshape(vector, with_size(Shape(static_cast<size_t>(-axis), 1), 0, vector.size()));
}

/// `take` for a vector of positions. The result has the memory layout of `x`, so whole pixels of a channels-last image
/// move at once.
inline Tensor take_in_layout(const Tensor& x, const Tensor& positions, int64_t axis) {
  const Shape order = x.spec().axis_order(), inverse = inverse_order(order);
  return transpose(take(transpose(x, order), positions, inverse[axis]), inverse);
}

}  // namespace reel::spatial
