// The accumulators of reducing loops. Each takes in one element with `add`, and another thread's accumulator with
// `merge`.
#pragma once

#include "formulas.cuh"

namespace reel::cuda {

/// Floats are summed by Kahan's method, since one thread may add hundreds in a row.
template <class T>
struct Sum {
  __device__ void add(T x) {
    if constexpr (is_real<T>) {
      const T term = x - excess, next = value + term;
      excess = next - next == 0 ? (next - value) - term : 0;
      value = next;
    } else {
      value = formula::add(value, x);
    }
  }
  __device__ void merge(const Sum& other) { add(other.value); }

  T value = 0;
  T excess = 0;  // What rounding has added to the value.
};

template <class T>
struct Product {
  __device__ void add(T x) { value = formula::multiply(value, x); }
  __device__ void merge(const Product& other) { add(other.value); }

  T value = 1;
};

/// The largest or the smallest element, or NaN if there is one.
template <class T, bool Largest>
struct Extreme {
  __device__ void add(T x) { value = Largest ? formula::maximum(value, x) : formula::minimum(value, x); }
  __device__ void merge(const Extreme& other) { add(other.value); }

  T value = Largest ? lowest<T>() : highest<T>();
};

/// The position of the first largest or smallest element, or of the first NaN.
template <class T, bool Largest>
struct Position {
  __device__ void add(T x, i64 at) {
    const bool tie = x == best || (x != x && best != best);
    if (tie ? at < value : x != x || (Largest ? x > best : x < best)) {
      best = x;
      value = at;
    }
  }
  __device__ void merge(const Position& other) { add(other.best, other.value); }

  T best = Largest ? lowest<T>() : highest<T>();
  i64 value = highest<i64>();
};

/// The largest element, and the sum of the exponentials of the distances from it, in one pass.
template <class T>
struct Exponentials {
  __device__ void add(T x, T weight = 1) {
    // The difference of equal infinities is NaN, which must not spoil the sum after a leading -inf.
    const T scale = x == largest ? T(1) : formula::exp(-formula::abs(x - largest));
    sum = x > largest ? sum * scale + weight : sum + weight * scale;
    largest = formula::maximum(largest, x);
  }
  __device__ void merge(const Exponentials& other) { add(other.largest, other.sum); }

  /// NaN if the largest element is not finite.
  __device__ T total() const { return sum + (largest - largest); }

  T largest = lowest<T>();
  T sum = 0;
};

/// The mean and the variance, by Welford's and Chan's updates, which do not cancel.
template <class T>
struct Moments {
  __device__ void add(T x) { merge({1, x, 0}); }
  __device__ void merge(const Moments& other) {
    if (other.count == 0) return;
    const T share = other.count / (count + other.count);
    const T gap = other.mean - mean;
    squares += other.squares + gap * share * count * gap;
    mean = gap - gap == 0 ? mean + gap * share : mean + other.mean;  // An infinite mean stays infinite.
    count += other.count;
  }

  __device__ T variance() const { return squares / count; }

  T count = 0;
  T mean = 0;
  T squares = 0;
};

}  // namespace reel::cuda
