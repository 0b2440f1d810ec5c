// The sizes of a tensor's axes.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

#include "reel/core/inline_vector.h"

#pragma GCC visibility push(default)

namespace reel {

/// The most axes that a tensor can have.
inline constexpr int64_t max_ndim = 64;

/// One 64-bit number for each axis. It compares with ==, and a negative index counts from the end.
class Shape : public InlineVector<int64_t, 6> {
 public:
  using InlineVector::InlineVector;
  Shape(const std::vector<int64_t>& sizes) : InlineVector(sizes.begin(), sizes.end()) {}

  /// The number of axes.
  int64_t ndim() const { return static_cast<int64_t>(size()); }

  int64_t& operator[](int64_t axis) { return data()[position(axis)]; }
  const int64_t& operator[](int64_t axis) const { return data()[position(axis)]; }

 private:
  int64_t position(int64_t axis) const {
    if (axis < -ndim() || axis >= ndim()) [[unlikely]] {
      throw_no_axis(axis);
    }
    return axis < 0 ? axis + ndim() : axis;
  }
  [[noreturn]] void throw_no_axis(int64_t axis) const;
};

/// For each axis, how many elements apart its neighbours lie in memory.
using Strides = Shape;

/// The shape as text, such as "[2, 3]". With <fmt/ranges.h>, fmt prints a shape the same way.
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace reel

#pragma GCC visibility pop
