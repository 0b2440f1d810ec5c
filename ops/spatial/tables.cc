#include "reel/ops/spatial/tables.h"

#include "reel/ops/gather.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/view.h"

namespace reel::spatial {

Tensor along(const Tensor& vector, int64_t axis) {
  Shape shape(static_cast<size_t>(-axis), 1);
  shape[0] = vector.size();
  return reshape(vector, shape);
}

Tensor take_in_layout(const Tensor& x, const Tensor& positions, int64_t axis) {
  const Shape order = x.spec().axis_order(), inverse = inverse_order(order);
  return transpose(take(transpose(x, order), positions, inverse[axis]), inverse);
}

}  // namespace reel::spatial
