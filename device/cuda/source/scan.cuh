// The steps of a scan. `then` combines a step with the next one. If a combined step starts at a line's first element,
// its `value` is the scan's result.
#pragma once

#include "formulas.cuh"

namespace reel::cuda {

/// Adds to the running value.
template <class T>
struct Addition {
  __device__ static Addition of(T /*a*/, T b, i64 /*position*/) { return {b}; }
  __device__ Addition then(const Addition& next) const { return {formula::add(value, next.value)}; }

  T value;
};

/// Scales the running value, and then adds to it. A combined scale may underflow to 0 or overflow to infinity, and that
/// alone never makes a NaN.
template <class T>
struct Affine {
  __device__ static Affine of(T a, T b, i64 position) { return {a, b, position == 0, !is_extreme(a) && a == a}; }

  __device__ Affine then(const Affine& next) const {
    const T sum = is_first || value != 0 ? formula::add(next.scaled(value), next.value) : next.value;
    return {next.scaled(scale), sum, is_first, is_ordinary && next.is_ordinary};
  }

  __device__ T scaled(T x) const {
    if constexpr (is_real<T>) {
      if (is_ordinary && is_extreme(x)) return x * ::copysign(T(1), scale);
    }
    return formula::multiply(scale, x);
  }

  __device__ static bool is_extreme(T x) { return x == 0 || x == highest<T>() || x == lowest<T>(); }

  T scale;
  T value;
  bool is_first;
  bool is_ordinary;  // No factor of `scale` is 0, infinite or NaN, though it may have overflowed or underflowed.
};

/// Keeps the position of the largest or smallest element. A NaN beats every number, and the later step wins a tie.
template <class T, bool Largest>
struct ExtremePlace {
  __device__ static ExtremePlace of(T /*a*/, T b, i64 position) { return {b, position}; }

  __device__ ExtremePlace then(const ExtremePlace& next) const {
    const T x = next.element;
    return (Largest ? x >= element : x <= element) || x != x ? next : *this;
  }

  T element;
  i64 value;
};

/// One thread's part of a line of a dense [outer, count, inner], which is cut into chunks of `length`.
struct Chunk {
  __device__ Chunk(i64 thread, i64 count, i64 inner, i64 length) : stride(inner), number(thread) {
    const i64 chunks = (count + length - 1) / length, line = thread / inner / chunks;
    begin = thread / inner % chunks * length;
    end = formula::minimum(begin + length, count);
    origin = line * count * inner + thread % inner;
  }

  /// For each element, combines `step(offset, position)` with the steps before it, and calls `visit(offset, total)`. If
  /// `totals` is given, it holds the running total at the end of each chunk.
  template <class Step, class Read, class Visit>
  __device__ Step scan(const Step* totals, Read step, Visit visit) const {
    i64 offset = origin + begin * stride;
    Step total = step(offset, begin);
    if (totals && begin > 0) total = totals[number - stride].then(total);
    visit(offset, total);
    for (i64 i = begin + 1; i < end; ++i) {
      offset += stride;
      total = total.then(step(offset, i));
      visit(offset, total);
    }
    return total;
  }

  i64 stride, number, begin, end, origin;
};

}  // namespace reel::cuda
