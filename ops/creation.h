// Making tensors. Unless a dtype is named, floating-point numbers give the default dtype, and integers give i64. An
// integer of 2^63 or more gives u64. Unless a device is named, a tensor is made on the default device.
#pragma once

#include <concepts>
#include <initializer_list>
#include <optional>
#include <type_traits>
#include <vector>

#include "reel/core/default_device.h"
#include "reel/core/mistakes.h"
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

/// Copies `count` elements of `dtype` from `data`, in row-major order. One size of `shape` may be -1.
Tensor from_buffer(const void* data, size_t count, DType dtype, const Shape& shape, Device device = default_device());

/// Copies `values`, in row-major order, into a tensor whose dtype is that of `T`. By default the tensor is a vector.
template <class T>
Tensor from_vector(const std::vector<T>& values, const Shape& shape = {-1}, Device device = default_device()) {
  if constexpr (std::is_same_v<T, bool>) {
    const std::vector<uint8_t> bytes(values.begin(), values.end());
    return from_buffer(bytes.data(), bytes.size(), DType::boolean, shape, device);
  } else {
    return from_buffer(values.data(), values.size(), dtype_of<T>(), shape, device);
  }
}

/// A tensor that is filled with one value. A value that does not fit `dtype` is an error.
Tensor full(const Shape& shape, Scalar value, std::optional<DType> dtype = {}, Device device = default_device());
Tensor zeros(const Shape& shape, DType dtype = default_dtype(), Device device = default_device());
Tensor ones(const Shape& shape, DType dtype = default_dtype(), Device device = default_device());

template <std::integral Size, class... Rest>
REEL_MISTAKE("a shape goes in braces: write `zeros({2, 3})`, or `zeros({3})` for a vector")
Tensor zeros(Size size, const Rest&... rest);
template <std::integral Size, class... Rest>
REEL_MISTAKE("a shape goes in braces: write `ones({2, 3})`, or `ones({3})` for a vector")
Tensor ones(Size size, const Rest&... rest);
template <std::integral Size, class... Rest>
REEL_MISTAKE("a shape goes in braces: write `full({2, 3}, value)`, or `full({3}, value)` for a vector")
Tensor full(Size size, const Rest&... rest);

/// Like full, zeros and ones, with the shape and the device of `x`. The dtype defaults to that of `x`.
Tensor full_like(const Tensor& x, Scalar value, std::optional<DType> dtype = {});
Tensor zeros_like(const Tensor& x, std::optional<DType> dtype = {});
Tensor ones_like(const Tensor& x, std::optional<DType> dtype = {});

/// The numbers from `start` (by default 0) up to but not including `stop`, `step` apart.
Tensor arange(Scalar stop, std::optional<DType> dtype = {}, Device device = default_device());
Tensor arange(Scalar start, Scalar stop, Scalar step = 1, std::optional<DType> dtype = {},
              Device device = default_device());

}  // namespace reel

#pragma GCC visibility pop
