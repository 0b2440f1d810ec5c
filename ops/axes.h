// The axes argument of reductions.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <vector>

#include "reel/core/shape.h"

#pragma GCC visibility push(default)

namespace reel {

/// One axis, a list of axes, or `{}` for all of them. A negative axis counts from the end.
class Axes {
 public:
  Axes() = default;
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Axes(T axis) : list_(Shape{static_cast<int64_t>(axis)}) {}
  Axes(std::initializer_list<int64_t> axes) : list_(Shape(axes)) {}
  Axes(const std::vector<int64_t>& axes) : list_(Shape(axes)) {}
  Axes(const Shape& axes) : list_(axes) {}

  /// The axes as they were given, or nullopt for all axes.
  const std::optional<Shape>& list() const { return list_; }

 private:
  std::optional<Shape> list_;
};

}  // namespace reel

#pragma GCC visibility pop
