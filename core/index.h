// What goes between a tensor's square brackets.
#pragma once

#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)

namespace reel {

/// Python's `start:stop:step`. A negative bound counts from the end, and `{}` leaves a bound out:
/// `Slice()` is `:`, `Slice(1, {})` is `1:`, and `Slice({}, {}, -1)` is `::-1`.
struct Slice {
  Slice() = default;
  Slice(std::optional<int64_t> first, std::optional<int64_t> end, int64_t stride = 1)
      : start(first), stop(end), step(stride) {}

  std::optional<int64_t> start;
  std::optional<int64_t> stop;
  int64_t step = 1;
};

/// NumPy's `None`, which inserts an axis of size 1.
struct NewAxis {};
inline constexpr NewAxis newaxis;

/// NumPy's `...`, which stands for all axes that no other index takes.
struct Ellipsis {};
inline constexpr Ellipsis ellipsis;

}  // namespace reel

#pragma GCC visibility pop
