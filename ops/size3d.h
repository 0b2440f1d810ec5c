// The sizes, strides and paddings of windows over volumes.
#pragma once

#include <cstdint>

#pragma GCC visibility push(default)

namespace reel {

/// A depth, a height and a width: `{2, 3, 5}`, or `3` for all.
struct Size3d {
  Size3d() = default;
  Size3d(int64_t all) : depth(all), height(all), width(all) {}
  Size3d(int64_t planes, int64_t rows, int64_t columns) : depth(planes), height(rows), width(columns) {}

  int64_t depth = 0;
  int64_t height = 0;
  int64_t width = 0;
};

}  // namespace reel

#pragma GCC visibility pop
