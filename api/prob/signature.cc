#include "reel/prob/signature.h"

#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/internal/numbers.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"

namespace reel::prob::detail {

void Placement::add(const TensorSpec& spec) {
  if (!device_) device_ = spec.device;
  const int priority = spec.ndim() == 0 ? 1 : 2;
  if (!is_floating(spec.dtype) || priority < priority_) return;
  dtype_ = priority > priority_ ? spec.dtype : promote_types(dtype_, spec.dtype);
  priority_ = priority;
}

Tensor Resolved::marked(Tensor result, int64_t axes) const {
  if (!valid.defined()) return result;
  const Tensor one = scalar_tensor(1, result.dtype(), result.device());
  return std::move(result) * where(with_last_axes(valid, axes), one, not_a_number);
}

Tensor as_tensor(const Operand& value, DType dtype, Device device) {
  return value.number() ? scalar_tensor(*value.number(), dtype, device) : value.tensor().astype(dtype);
}

Tensor with_last_axes(Tensor x, int64_t count) {
  for (int64_t i = 0; i < count; ++i) x = expand_dims(x, -1);
  return x;
}

Tensor sum_last_axes(Tensor x, int64_t count) {
  for (int64_t i = 0; i < count; ++i) x = sum(x, -1);
  return x;
}

Shape joined(Shape front, const Shape& back) {
  for (const int64_t size : back) front.push_back(size);
  return front;
}

Shape without_last(const Shape& shape, int64_t count) { return Shape(shape.begin(), shape.end() - count); }

}  // namespace reel::prob::detail
