// Index checks and atomic updates, for gather and the scatters.
#pragma once

#include "formulas.cuh"

namespace reel::cuda {

/// Returns the index counted from the start of an axis of `size`. If it is out of range, reports a fault and returns
/// -1.
__device__ inline i64 resolve_index(i64 index, i64 axis, i64 size, Alarm alarm, FaultKind kind) {
  const bool is_label = kind == FaultKind::label || kind == FaultKind::gather_label;
  if (index < size && index >= (is_label ? 0 : -size)) return index < 0 ? index + size : index;
  report(alarm, kind, index, axis, size);
  return -1;
}

template <class T>
__device__ void add_atomically(T* total, T x) {
  if constexpr (is_same<T, i64>) {
    atomicAdd(reinterpret_cast<u64*>(total), u64(x));
  } else {
    atomicAdd(total, x);
  }
}

/// An atomic maximum of floats. As integers, the bits of positive floats sort in the floats' order, and those of
/// negative floats sort in reverse. A NaN is written as the highest integer, which nothing displaces.
template <class Signed, class Unsigned, class T>
__device__ void raise_real(T* largest, T x) {
  if (const T old = *largest; old != old) return;
  Signed bits = highest<Signed>();
  if (x == x) memcpy(&bits, &x, sizeof bits);
  if (bits >= 0) {
    atomicMax(reinterpret_cast<Signed*>(largest), bits);
  } else {
    atomicMin(reinterpret_cast<Unsigned*>(largest), Unsigned(bits));
  }
}

__device__ inline void raise_atomically(f32* largest, f32 x) { raise_real<i32, u32>(largest, x); }
__device__ inline void raise_atomically(f64* largest, f64 x) { raise_real<i64, u64>(largest, x); }
template <class Integer>
__device__ void raise_atomically(Integer* largest, Integer x) {
  atomicMax(largest, x);
}

}  // namespace reel::cuda
