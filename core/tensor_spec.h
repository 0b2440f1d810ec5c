// TensorSpec: a tensor's shape, strides, dtype and device, without its values.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

#include "reel/core/device.h"
#include "reel/core/dtype.h"
#include "reel/core/shape.h"

#pragma GCC visibility push(default)

namespace reel {

struct TensorSpec {
  Shape shape;
  Strides strides;
  DType dtype = DType::f32;
  Device device = Device::cpu();

  /// A row-major spec. Throws if a size is negative or the total overflows. The message starts with `caller`.
  static TensorSpec row_major(std::string_view caller, Shape shape, DType dtype, Device device = Device::cpu());

  int64_t ndim() const { return shape.ndim(); }

  /// The number of elements.
  int64_t size() const;

  /// The bytes that the elements fill when they are stored without gaps.
  size_t bytes() const { return static_cast<size_t>(size()) * itemsize(dtype); }

  /// Whether the elements lie in row-major order without gaps.
  bool is_contiguous() const;

  /// Whether the elements lie without gaps or repeats in some order of the axes.
  bool is_dense() const;

  /// The axes, sorted from the longest stride to the shortest.
  Shape axis_order() const;

  /// Sets the strides so that the elements lie without gaps, with the axes nested in `order`, outermost first.
  void lay_out(const Shape& order);
  void lay_out_row_major();

  /// Whether both specs put every element in the same place. Strides of axes of size 1 do not matter.
  bool same_layout(const TensorSpec& other) const;

  /// Whether both specs have the same shape, dtype and device. Their strides may differ.
  bool is_like(const TensorSpec& other) const {
    return shape == other.shape && dtype == other.dtype && device == other.device;
  }

  /// A hash of the spec. An odd hash is unique to its spec, so two equal odd hashes need no further comparison. The
  /// specs of small row-major tensors get odd hashes.
  uint64_t hash() const;
  friend bool operator==(const TensorSpec& a, const TensorSpec& b) = default;
};

/// "f32[32, 784]", as error messages name a tensor.
std::string format_as(const TensorSpec& spec);
std::ostream& operator<<(std::ostream& out, const TensorSpec& spec);

/// For the engine: mixes one more word into a hash.
constexpr uint64_t hash_combine(uint64_t hash, uint64_t word) {
  const uint64_t mixed = (hash ^ word) * 0x9e3779b97f4a7c15;
  return mixed ^ (mixed >> 32);
}

}  // namespace reel

#pragma GCC visibility pop
