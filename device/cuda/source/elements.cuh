// The element types, under the names of their dtypes, and the conversions between them.
#pragma once

#include "intrinsics.cuh"

namespace reel::cuda {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using f32 = float;
using f64 = double;

struct f16 {
  unsigned short bits;
};
struct bf16 {
  unsigned short bits;
};

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;

template <class T>
constexpr bool is_real = is_same<T, f32> || is_same<T, f64>;

/// True for bool too.
template <class T>
constexpr bool is_unsigned = T(0) < T(-1);

/// The highest value of a type. For floats it is infinity.
template <class T>
__device__ T highest() {
  if constexpr (is_real<T>) {
    return __uint_as_float(0x7f800000);
  } else {
    return is_unsigned<T> ? T(~0ULL) : T(~0ULL >> (65 - 8 * sizeof(T)));
  }
}

/// The lowest value of a type. For floats it is -infinity.
template <class T>
__device__ T lowest() {
  if constexpr (is_unsigned<T>) {
    return T(0);
  } else {
    return is_real<T> ? -highest<T>() : T(-highest<T>() - 1);
  }
}

/// An element in the type that it is computed in.
template <class T>
__device__ T widen(T x) {
  return x;
}
__device__ inline f32 widen(f16 x) { return from_f16_bits(x.bits); }
__device__ inline f32 widen(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }

/// Converts to f32 on the way to f16 or bf16. If an unsigned integer is inexact in f32, the result's last digit is set.
/// The second rounding then gives the same value as rounding the integer once.
template <class From>
__device__ f32 halfway(From x) {
  if constexpr (is_unsigned<From> && sizeof(From) >= 4) {
    const int excess = 64 - __clzll(i64(x)) - 24;
    const u64 last_digit = 1ULL << (excess > 0 ? excess : 0), dropped = x & (last_digit - 1);
    return f32(dropped == 0 ? x : (x - dropped) | last_digit);
  } else {
    return f32(x);
  }
}

/// Converts a widened value as Tensor::astype does.
template <class To, class From>
__device__ To convert(From x) {
  if constexpr (is_same<To, f16>) {
    return {to_f16_bits(halfway(x))};
  } else if constexpr (is_same<To, bf16>) {
    return {to_bf16_bits(halfway(x))};
  } else if constexpr (is_real<From> && !is_real<To> && !is_same<To, bool>) {
    return x != x ? To(0) : x >= From(highest<To>()) ? highest<To>() : x <= From(lowest<To>()) ? lowest<To>() : To(x);
  } else {
    return To(x);
  }
}

/// Rounds a value to `T`, and widens it again.
template <class T, class From>
__device__ auto rounded(From x) {
  return widen(convert<T>(x));
}

}  // namespace reel::cuda
