// The formulas of the elementwise ops that take integers, each under its op's name, and the GPU's vocabulary for the
// formulas in ops/internal/primitives.h. The operands of a function are widened, and all have one type.
#pragma once

#include "elements.cuh"
#include "fault.h"

namespace reel::cuda {

/// Reports a bad value to the host, unless an earlier report is still pending.
__device__ inline void report(Alarm alarm, FaultKind kind, i64 index = 0, i64 axis = 0, i64 size = 0) {
  if (*alarm.word || atomicExch(alarm.word, 1U)) return;
  volatile Fault* const fault = alarm.record;
  fault->index = index;
  fault->axis = axis;
  fault->size = size;
  __threadfence_system();
  fault->kind = kind;
}

namespace formula {

#define REEL_UNARY(name, value) \
  template <class T>            \
  __device__ T name(T x) {      \
    return value;               \
  }
#define REEL_BINARY(name, value) \
  template <class T>             \
  __device__ T name(T a, T b) {  \
    return value;                \
  }

// Integers go through u64, where overflow wraps. On bools, + is "or".
REEL_BINARY(add, is_real<T> ? T(a + b) : T(u64(a) + u64(b)))
REEL_BINARY(subtract, is_real<T> ? T(a - b) : T(u64(a) - u64(b)))
REEL_BINARY(multiply, is_real<T> ? T(a* b) : T(u64(a) * u64(b)))
REEL_BINARY(maximum, a > b || a != a ? a : b)
REEL_BINARY(minimum, a < b || a != a ? a : b)
REEL_UNARY(negative, is_real<T> ? T(-x) : T(0 - u64(x)))
REEL_UNARY(abs, x < T(0) ? negative(x) : x == T(0) ? T(0) : x)
REEL_UNARY(sign, x > T(0) ? T(1) : x < T(0) ? T(-1) : x)

REEL_BINARY(equal, a == b)
REEL_BINARY(not_equal, a != b)
REEL_BINARY(less, a < b)
REEL_BINARY(less_equal, a <= b)

REEL_UNARY(relu, x <= T(0) ? T(0) : x)

// A negative shift count becomes a huge one in u64, and so is out of range.
REEL_BINARY(bitwise_and, T(a& b))
REEL_BINARY(bitwise_or, T(a | b))
REEL_BINARY(bitwise_xor, T(a ^ b))
REEL_BINARY(bitwise_left_shift, u64(b) < 8 * sizeof(T) ? T(u64(a) << b) : T(0))
REEL_BINARY(bitwise_right_shift, u64(b) < 8 * sizeof(T) ? T(a >> b) : a < T(0) ? T(-1) : T(0))

// The vocabulary. digamma and polygamma are in polygamma.cuh.
REEL_UNARY(sqrt, ::sqrt(x))
REEL_UNARY(exp, ::exp(x))
REEL_UNARY(expm1, ::expm1(x))
REEL_UNARY(log, ::log(x))
REEL_UNARY(log1p, ::log1p(x))
REEL_UNARY(log2, ::log2(x))
REEL_UNARY(log10, ::log10(x))
REEL_UNARY(sin, ::sin(x))
REEL_UNARY(cos, ::cos(x))
REEL_UNARY(tan, ::tan(x))
REEL_UNARY(asin, ::asin(x))
REEL_UNARY(acos, ::acos(x))
REEL_UNARY(atan, ::atan(x))
REEL_UNARY(sinh, ::sinh(x))
REEL_UNARY(cosh, ::cosh(x))
REEL_UNARY(tanh, ::tanh(x))
REEL_UNARY(asinh, ::asinh(x))
REEL_UNARY(acosh, ::acosh(x))
REEL_UNARY(atanh, ::atanh(x))
REEL_UNARY(erf, ::erf(x))
REEL_UNARY(erfc, ::erfc(x))
REEL_UNARY(erfinv, ::erfinv(x))
REEL_UNARY(lgamma, ::lgamma(x))
REEL_UNARY(floor, ::floor(x))
REEL_UNARY(ceil, ::ceil(x))
REEL_UNARY(trunc, ::trunc(x))
REEL_UNARY(round, ::rint(x))
REEL_UNARY(fast_erf, ::erf(x))
REEL_BINARY(atan2, ::atan2(a, b))
REEL_BINARY(hypot, ::hypot(a, b))
REEL_BINARY(copysign, ::copysign(a, b))
REEL_BINARY(nextafter, ::nextafter(a, b))

/// The exponential cannot overflow, so tiny results keep their digits.
template <class T>
__device__ T sigmoid(T x) {
  const T small = exp(-abs(x));
  return (x < 0 ? small : T(1)) / (1 + small);
}

// These two round twice, since kernels are compiled without FMA.
template <class T>
__device__ T mul_add(T a, T b, T c) {
  return a * b + c;
}
template <class T>
__device__ T neg_mul_add(T a, T b, T c) {
  return c - a * b;
}

template <class T>
__device__ T zero_where(bool condition, T x) {
  return condition ? T(0) : x;
}

template <class T>
__device__ T where(bool condition, T a, T b) {
  return condition ? a : b;
}

template <class T>
struct Division {
  T quotient;
  T remainder;
};

/// Python's divmod.
template <class T>
__device__ Division<T> divide_down(T a, T b, Alarm alarm, FaultKind kind) {
  if constexpr (is_real<T>) {
    const T rest = fmod(a, b);
    if (b == 0) return {a / b, rest};
    const bool overshot = rest != 0 && (rest < 0) != (b < 0);
    const T quotient = ::round((a - rest) / b) - T(overshot);
    return {quotient == 0 ? copysign(T(0), a / b) : quotient, overshot    ? rest + b
                                                              : rest == 0 ? copysign(T(0), b)
                                                                          : rest};
  } else {
    if (b == 0) report(alarm, kind);
    if (b == 0 || (!is_unsigned<T> && i64(b) == -1)) return {b == 0 ? T(0) : negative(a), 0};
    const bool overshot = !is_unsigned<T> && a % b != 0 && (i64(a) < 0) != (i64(b) < 0);
    return {T(a / b - overshot), T(a % b + (overshot ? b : 0))};
  }
}

template <class T>
__device__ T floor_divide(T a, T b, Alarm alarm) {
  return divide_down(a, b, alarm, FaultKind::floor_divide).quotient;
}

template <class T>
__device__ T remainder(T a, T b, Alarm alarm) {
  return divide_down(a, b, alarm, FaultKind::remainder).remainder;
}

template <class T>
__device__ T check_fit(T given, T kept, Alarm alarm) {
  if (given != kept) report(alarm, is_unsigned<T> ? FaultKind::unsigned_fit : FaultKind::fit, i64(given));
  return given;
}

template <class T>
__device__ T pow(T base, T exponent, Alarm alarm) {
  if constexpr (is_real<T>) {
    return T(::pow(f64(base), f64(exponent)));  // CUDA's powf is up to 4 ULP off, even for small whole numbers.
  } else {
    if (!is_unsigned<T> && i64(exponent) < 0) report(alarm, FaultKind::power);
    u64 power = 1;
    for (u64 square = u64(base); exponent > 0; exponent /= 2, square *= square) {
      if (exponent % 2 == 1) power *= square;
    }
    return T(power);
  }
}

}  // namespace formula
}  // namespace reel::cuda
