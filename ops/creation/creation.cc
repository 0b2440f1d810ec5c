#include "reel/ops/creation.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "reel/core/backend.h"
#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/core/tensor_memory.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/numbers.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

void require_room(std::string_view caller, const Scalar& value, DType dtype) {
  if (!value.fits(dtype)) fail("{}: {} does not fit {}", caller, value.to_string(), dtype);
}

// The dtype of a list of numbers, which is that of the highest kind. Integers are i64, unless one of them needs u64.
DType common_dtype(std::span<const Scalar> numbers) {
  if (numbers.empty()) return default_dtype();
  const DType dtype = std::ranges::max(numbers, {}, &Scalar::kind).default_dtype();
  const auto needs_u64 = [](const Scalar& number) { return number.default_dtype() == DType::u64; };
  return is_integer(dtype) && std::ranges::any_of(numbers, needs_u64) ? DType::u64 : dtype;
}

// A row-major tensor whose element `i` is `element(i)`, stored as a T and then converted to `dtype`.
template <class T>
Tensor tabulate(std::string_view caller, const Shape& shape, DType dtype, Device device, auto element) {
  const TensorSpec spec = TensorSpec::row_major(caller, shape, dtype);
  Tensor exact = allocate(TensorSpec::row_major(caller, shape, dtype_of<T>()));
  auto* data = static_cast<T*>(exact.node().data);
  for (int64_t i = 0, count = spec.size(); i < count; ++i) data[i] = static_cast<T>(element(i));
  Tensor result = placed_on(dtype == exact.dtype() ? exact : copy_as(exact, spec), device);
  Interceptor::announce_constant(result);
  return result;
}

Tensor filled(std::string_view caller, const Shape& shape, Scalar value, DType dtype, Device device) {
  const TensorSpec spec = TensorSpec::row_major(caller, shape, dtype);
  require_room(caller, value, dtype);
  const Tensor repeated = broadcast_to(scalar_tensor(value, dtype, device), spec.shape);
  return dispatch_one(prim::contiguous, {&repeated});
}

Tensor integer_range(Int128 start, Int128 stop, Int128 step, DType dtype, Device device) {
  const Int128 distance = step > 0 ? stop - start : start - stop, stride = step > 0 ? step : -step;
  const auto count = static_cast<int64_t>(std::clamp<Int128>((distance + stride - 1) / stride, 0, INT64_MAX));
  const auto element = [=](int64_t i) { return start + i * step; };
  if (count > 0) {
    const Int128 last = element(count - 1);
    for (const Int128 end : {start, last}) require_room("arange", to_scalar(end), dtype);
    // Values beyond i64 wrap around below. Only a conversion to u64 undoes that.
    if (!is_integer(dtype) && std::max(start, last) > INT64_MAX) {
      return tabulate<double>("arange", {count}, dtype, device, element);
    }
  }
  return tabulate<int64_t>("arange", {count}, dtype, device, element);
}

Tensor real_range(double start, double stop, double step, DType dtype, Device device) {
  const double steps = std::ceil((stop - start) / step);
  if (!std::isfinite(steps) || !std::isfinite(step) || steps >= 0x1p63) {
    fail("arange: cannot count from {} to {} in steps of {}", start, stop, step);
  }
  const auto count = static_cast<int64_t>(std::max(steps, 0.0));
  const auto element = [=](int64_t i) { return start + static_cast<double>(i) * step; };
  if (count > 0) {
    for (const double end : {start, element(count - 1)}) require_room("arange", end, dtype);
  }
  return tabulate<double>("arange", {count}, dtype, device, element);
}

}  // namespace

Literal::Literal(std::initializer_list<Literal> rows) : shape_{static_cast<int64_t>(rows.size())} {
  if (rows.size() == 0) return;
  const Shape& row_shape = rows.begin()->shape_;
  for (const Literal& row : rows) {
    if (row.shape_ != row_shape) {
      fail("tensor: the rows are ragged: one has the shape {}, another {}", row_shape, row.shape_);
    }
    values_.insert(values_.end(), row.values_.begin(), row.values_.end());
  }
  for (const int64_t size : row_shape) shape_.push_back(size);
}

Tensor tensor(const Literal& values, std::optional<DType> dtype, Device device) {
  const std::vector<Scalar>& numbers = values.values();
  const DType chosen = dtype.value_or(common_dtype(numbers));
  for (const Scalar& number : numbers) require_room("tensor", number, chosen);
  if (is_integer(chosen)) {
    return tabulate<int64_t>("tensor", values.shape(), chosen, device, [&](int64_t i) { return numbers[i].integer(); });
  }
  return tabulate<double>("tensor", values.shape(), chosen, device, [&](int64_t i) { return numbers[i].real(); });
}

Tensor from_buffer(const void* data, size_t count, DType dtype, const Shape& shape, Device device) {
  const std::optional<Shape> resolved = resolve_shape(shape, static_cast<int64_t>(count));
  if (!resolved) fail("from_vector: cannot arrange {} values in the shape {}", count, shape);
  if (count > 0 && !data) fail("from_buffer: the data is a null pointer");
  if (dtype == DType::boolean) {  // Kernels rely on a bool being 0 or 1.
    return tabulate<bool>("from_vector", *resolved, dtype, device,
                          [&](int64_t i) { return static_cast<const uint8_t*>(data)[i] != 0; });
  }
  Tensor result = allocate(TensorSpec::row_major("from_vector", *resolved, dtype, device));
  if (count > 0) backend_for(device).transfer(Device::cpu(), data, device, result.node().data, result.spec().bytes());
  Interceptor::announce_constant(result);
  return result;
}

Tensor full(const Shape& shape, Scalar value, std::optional<DType> dtype, Device device) {
  return filled("full", shape, value, dtype.value_or(value.default_dtype()), device);
}

Tensor zeros(const Shape& shape, DType dtype, Device device) { return filled("zeros", shape, 0, dtype, device); }

Tensor ones(const Shape& shape, DType dtype, Device device) { return filled("ones", shape, 1, dtype, device); }

Tensor full_like(const Tensor& x, Scalar value, std::optional<DType> dtype) {
  return filled("full_like", x.shape(), value, dtype.value_or(x.dtype()), x.device());
}

Tensor zeros_like(const Tensor& x, std::optional<DType> dtype) { return full_like(x, 0, dtype); }

Tensor ones_like(const Tensor& x, std::optional<DType> dtype) { return full_like(x, 1, dtype); }

Tensor arange(Scalar stop, std::optional<DType> dtype, Device device) { return arange(0, stop, 1, dtype, device); }

Tensor arange(Scalar start, Scalar stop, Scalar step, std::optional<DType> dtype, Device device) {
  if (step.real() == 0) fail("arange: the step must not be 0");
  const DType common = common_dtype(std::array{start, stop, step});
  if (is_floating(common)) return real_range(start.real(), stop.real(), step.real(), dtype.value_or(common), device);
  const DType chosen = dtype.value_or(is_integer(common) ? common : DType::i64);
  return integer_range(to_int128(start), to_int128(stop), to_int128(step), chosen, device);
}

}  // namespace reel
