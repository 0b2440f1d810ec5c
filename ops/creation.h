// Making tensors. Floating-point numbers give the default dtype and integers give i64, unless a dtype is named.
// They are made on the default device, unless a device is named.
#pragma once

#include <initializer_list>
#include <optional>
#include <type_traits>
#include <vector>

#include "reel/core/default_device.h"
#include "reel/core/scalar.h"
#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel {

/// A number, or nested braces of numbers.
class Literal {
 public:
  template <class T>
    requires std::is_arithmetic_v<T>
  Literal(T number) : values_{number} {}
  Literal(std::initializer_list<Literal> rows);

  const Shape& shape() const { return shape_; }
  const std::vector<Scalar>& values() const { return values_; }

 private:
  Shape shape_;
  std::vector<Scalar> values_;
};

/// `tensor(3.0)` is 0-d, and `tensor({{1, 2}, {3, 4}})` is a matrix. A value that does not fit `dtype` is an error.
Tensor tensor(const Literal& values, std::optional<DType> dtype = {}, Device device = default_device());

/// A copy of the row-major elements at `data`, which are `count` values of `dtype`. One size of `shape` may be -1.
Tensor from_buffer(const void* data, size_t count, DType dtype, const Shape& shape, Device device = default_device());

/// A copy of `values`, with their element type, as a row-major tensor of `shape`, or as a vector.
template <class T>
Tensor from_vector(const std::vector<T>& values, const Shape& shape = {-1}, Device device = default_device()) {
  if constexpr (std::is_same_v<T, bool>) {
    const std::vector<uint8_t> bytes(values.begin(), values.end());
    return from_buffer(bytes.data(), bytes.size(), DType::boolean, shape, device);
  } else {
    return from_buffer(values.data(), values.size(), dtype_of<T>(), shape, device);
  }
}

Tensor full(const Shape& shape, Scalar value, std::optional<DType> dtype = {}, Device device = default_device());
Tensor zeros(const Shape& shape, DType dtype = default_dtype(), Device device = default_device());
Tensor ones(const Shape& shape, DType dtype = default_dtype(), Device device = default_device());

/// The same with the shape and the device, and by default the dtype, of `x`.
Tensor full_like(const Tensor& x, Scalar value, std::optional<DType> dtype = {});
Tensor zeros_like(const Tensor& x, std::optional<DType> dtype = {});
Tensor ones_like(const Tensor& x, std::optional<DType> dtype = {});

/// The numbers from `start`, or 0, up to but not including `stop`.
Tensor arange(Scalar stop, std::optional<DType> dtype = {}, Device device = default_device());
Tensor arange(Scalar start, Scalar stop, Scalar step = 1, std::optional<DType> dtype = {},
              Device device = default_device());

}  // namespace reel

#pragma GCC visibility pop
