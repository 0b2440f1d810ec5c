#include "reel/core/tensor_spec.h"

#include <algorithm>
#include <cstdlib>
#include <ostream>

#include "reel/core/fail.h"
#include "reel/core/shape.h"

namespace reel {

TensorSpec TensorSpec::row_major(std::string_view caller, Shape shape, DType dtype, Device device) {
  TensorSpec spec{std::move(shape), {}, dtype, device};
  if (spec.ndim() > max_ndim) fail("{}: a tensor has at most {} axes, not {}", caller, max_ndim, spec.ndim());
  // Sizes of 0 count as 1, so that the strides of an empty tensor cannot overflow either.
  auto bytes = static_cast<int64_t>(itemsize(dtype));
  for (const int64_t size : spec.shape) {
    if (size < 0) fail("{}: shape {} has a negative size", caller, spec.shape);
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes)) {
      fail("{}: {} is too large: its size in bytes overflows 64 bits", caller, spec);
    }
  }
  spec.lay_out_row_major();
  return spec;
}

int64_t TensorSpec::size() const {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

bool TensorSpec::is_contiguous() const {
  int64_t expected = 1;
  for (int64_t axis = ndim() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != expected) return size() == 0;
    expected *= shape[axis];
  }
  return true;
}

bool TensorSpec::is_dense() const {
  TensorSpec packed = *this;
  packed.lay_out(axis_order());
  return same_layout(packed);
}

Shape TensorSpec::axis_order() const {
  // An axis of size 1, or a broadcast axis, says nothing about the order, so it keeps its row-major place.
  const auto telling = [&](int64_t axis) { return shape[axis] > 1 && strides[axis] != 0; };
  Shape sorted;
  for (int64_t axis = 0; axis < ndim(); ++axis) {
    if (telling(axis)) sorted.push_back(axis);
  }
  std::sort(sorted.begin(), sorted.end(), [&](int64_t a, int64_t b) {
    return std::pair(-std::abs(strides[a]), a) < std::pair(-std::abs(strides[b]), b);
  });
  Shape order;
  int64_t next = 0;
  for (int64_t axis = 0; axis < ndim(); ++axis) order.push_back(telling(axis) ? sorted[next++] : axis);
  return order;
}

void TensorSpec::lay_out(const Shape& order) {
  strides.resize(shape.size());
  int64_t stride = 1;
  for (int64_t i = ndim() - 1; i >= 0; --i) {
    strides[order[i]] = stride;
    stride *= std::max<int64_t>(shape[order[i]], 1);
  }
}

void TensorSpec::lay_out_row_major() {
  Shape order;
  for (int64_t axis = 0; axis < ndim(); ++axis) order.push_back(axis);
  lay_out(order);
}

bool TensorSpec::same_layout(const TensorSpec& other) const {
  if (shape != other.shape) return false;
  for (int64_t axis = 0; axis < ndim(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != other.strides[axis]) return size() == 0;
  }
  return true;
}

uint64_t TensorSpec::hash() const {
  // Packs the spec into 63 bits. If any part is too large for its bits, the spec is hashed instead.
  uint64_t word = 0;
  bool exact = true;
  const auto pack = [&](auto part, int bits) {
    exact &= static_cast<uint64_t>(part) >> bits == 0;
    word = word << bits ^ static_cast<uint64_t>(part);
  };
  for (int64_t axis = std::min<int64_t>(ndim(), 3) - 1, stride = 1; exact && axis >= 0; --axis) {
    pack(shape.data()[axis], 16);
    exact &= strides.data()[axis] == stride;
    if (exact) stride *= shape.data()[axis];
  }
  pack(ndim(), 2);
  pack(dtype, 5);
  pack(device.kind(), 3);
  pack(device.ordinal(), 5);
  if (exact) return word << 1 | 1;

  for (const int64_t extent : shape) word = hash_combine(word, static_cast<uint64_t>(extent));
  for (const int64_t stride : strides) word = hash_combine(word, static_cast<uint64_t>(stride));
  return word << 1;
}

std::string format_as(const TensorSpec& spec) { return std::string(format_as(spec.dtype)) + to_string(spec.shape); }

std::ostream& operator<<(std::ostream& out, const TensorSpec& spec) { return out << format_as(spec); }

void Shape::throw_no_axis(int64_t axis) const { fail("shape {} has no axis {}", *this, axis); }

std::string to_string(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

}  // namespace reel
