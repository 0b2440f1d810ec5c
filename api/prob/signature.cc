#include "reel/prob/signature.h"

#include <cmath>
#include <span>

#include "reel/core/interceptor.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/internal/index_tensors.h"
#include "reel/ops/internal/numbers.h"
#include "reel/ops/reduction.h"
#include "reel/ops/rounding.h"
#include "reel/ops/view.h"

namespace reel::prob::detail {
namespace {

template <class T>
std::optional<double> first_stray_of(const Domain& domain, const void* data, int64_t count) {
  for (const T element : std::span(static_cast<const T*>(data), static_cast<size_t>(count))) {
    if (!domain.contains(element)) return element;
  }
  return std::nullopt;
}

}  // namespace

bool Domain::contains(double x) const {
  return (has_low ? x >= low : x > low) && (has_high ? x <= high : x < high) && (!whole || std::floor(x) == x);
}

Tensor Domain::contains(const Tensor& x) const {
  const Tensor between = logical_and(has_low ? x >= low : x > low, has_high ? x <= high : x < high);
  return whole ? logical_and(between, floor(x) == x) : between;
}

Tensor Domain::excludes(const Tensor& x) const {
  const Tensor beyond = logical_or(has_low ? x < low : x <= low, has_high ? x > high : x >= high);
  return whole ? logical_or(beyond, floor(x) < x) : beyond;
}

std::optional<double> Domain::first_stray(const Tensor& x) const {
  if (x.spec().is_contiguous()) {
    if (x.dtype() == DType::f32) return first_stray_of<float>(*this, x.node().data, x.size());
    if (x.dtype() == DType::f64) return first_stray_of<double>(*this, x.node().data, x.size());
  }
  const Interceptor::Bypass bypass;
  return first_stray_of<double>(*this, x.to_vector<double>().data(), x.size());
}

bool Domain::is_known_to_contain(const Tensor& x) const { return is_on_host(x) && !first_stray(x); }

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
