// Pooling, one element at a time. An image is one channel of one sample.
#pragma once

#include "formulas.cuh"

namespace reel::cuda {

/// Positions from `first` up to but not including `end`.
struct Span {
  __device__ i64 size() const { return end - first; }

  i64 first;
  i64 end;
};

/// How windows move along one axis. `places` is the number of window positions.
struct Sweep {
  /// `pixels_of` gives the pixels that the window at `place` covers. `places_over` gives the places of the windows that
  /// cover `pixel`.
  __device__ Span pixels_of(i64 place) const {
    const i64 first = place * stride - padding;
    return {formula::maximum<i64>(first, 0), formula::minimum(first + kernel, pixels)};
  }
  __device__ Span places_over(i64 pixel) const {
    const u32 reach = u32(pixel + padding);  // The sizes are at most 2^30, and 32-bit division is far faster.
    return {reach < kernel ? 0 : u32(reach - kernel) / u32(stride) + 1,
            formula::minimum<i64>(reach / u32(stride) + 1, places)};
  }

  i64 pixels, kernel, stride, padding, places;
};

template <class T>
struct Image {
  __device__ auto operator()(i64 row, i64 column) const {
    return widen(first[row * row_stride + column * column_stride]);
  }

  const T* first;
  i64 row_stride, column_stride;
};

struct Pool {
  template <class T>
  __device__ auto maximum(Image<T> x, i64 row, i64 column) const {
    auto best = lowest<decltype(x(0, 0))>();
    for_each(down.pixels_of(row), across.pixels_of(column),
             [&](i64 i, i64 j) { best = formula::maximum(best, x(i, j)); });
    return best;
  }

  /// Each window sends its gradient to the first of its pixels that equals its maximum `y`.
  template <class T>
  __device__ auto maximum_gradient(Image<T> grad, Image<T> x, Image<T> y, i64 row, i64 column) const {
    decltype(x(0, 0)) total = 0;
    const auto matches = [](auto pixel, auto best) { return pixel == best || pixel != pixel; };
    for_each(down.places_over(row), across.places_over(column), [&](i64 p, i64 q) {
      const auto best = y(p, q);
      if (!matches(x(row, column), best)) return;
      bool first = true;
      for_each({down.pixels_of(p).first, row + 1}, across.pixels_of(q), [&](i64 i, i64 j) {
        if ((i < row || j < column) && matches(x(i, j), best)) first = false;
      });
      if (first) total += grad(p, q);
    });
    return total;
  }

  template <class T>
  __device__ auto average(Image<T> x, i64 row, i64 column) const {
    decltype(x(0, 0)) total = 0;
    for_each(down.pixels_of(row), across.pixels_of(column), [&](i64 i, i64 j) { total += x(i, j); });
    return total / divisor(row, column);
  }

  template <class T>
  __device__ auto average_gradient(Image<T> grad, i64 row, i64 column) const {
    decltype(grad(0, 0)) total = 0;
    for_each(down.places_over(row), across.places_over(column),
             [&](i64 p, i64 q) { total += grad(p, q) / divisor(p, q); });
    return total;
  }

  __device__ i64 divisor(i64 row, i64 column) const {
    return counts_padding ? down.kernel * across.kernel : down.pixels_of(row).size() * across.pixels_of(column).size();
  }

  template <class Visit>
  __device__ static void for_each(Span rows, Span columns, Visit visit) {
    for (i64 i = rows.first; i < rows.end; ++i) {
      for (i64 j = columns.first; j < columns.end; ++j) visit(i, j);
    }
  }

  Sweep down, across;
  i64 counts_padding;
};

}  // namespace reel::cuda
