// The sizes, strides and paddings of windows over images.
#pragma once

#include <cstdint>

#pragma GCC visibility push(default)

namespace reel {

/// A height and a width: `{3, 5}`, or `3` for both.
struct Size2d {
  Size2d() = default;
  Size2d(int64_t both) : height(both), width(both) {}
  Size2d(int64_t rows, int64_t columns) : height(rows), width(columns) {}

  int64_t height = 0;
  int64_t width = 0;
};

}  // namespace reel

#pragma GCC visibility pop
