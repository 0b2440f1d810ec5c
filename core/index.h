// What goes between a tensor's square brackets.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)

namespace reel {

namespace detail {

/// An integer as a position. A huge unsigned one stays beyond the end, and does not wrap around to count from the end.
constexpr int64_t position_of(std::integral auto position) {
  return position > 0 && static_cast<int64_t>(position) < 0 ? INT64_MAX : static_cast<int64_t>(position);
}

/// A bound of a Slice: a number, an optional number, or `{}`.
struct SliceBound {
  SliceBound() = default;
  template <std::convertible_to<std::optional<int64_t>> T>
  SliceBound(const T& given) : value(given) {
    if constexpr (std::unsigned_integral<T>) value = position_of(given);
  }

  std::optional<int64_t> value;
};

}  // namespace detail

/// Python's `start:stop:step`. A negative bound counts from the end, and `{}` leaves a bound out:
/// `Slice()` is `:`, `Slice(1, {})` is `1:`, and `Slice({}, {}, -1)` is `::-1`.
struct Slice {
  Slice() = default;
  Slice(detail::SliceBound first, detail::SliceBound end, int64_t stride = 1)
      : start(first.value), stop(end.value), step(stride) {}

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
