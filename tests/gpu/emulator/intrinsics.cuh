// Takes the place of device/cuda/source/intrinsics.cuh, and supplies what NVRTC has built in.
#pragma once

#include "thread.h"

static const emulator::Thread* running;

#define __device__
#define __global__
#define __grid_constant__
#define __shared__ static
#define __launch_bounds__(threads)
#define threadIdx (running->index)
#define blockIdx (running->block)
#define blockDim (running->block_size)
#define gridDim (running->grid_size)
#define memcpy __builtin_memcpy

#define REEL_UNARY_BUILTIN(name)                                \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }
#define REEL_BINARY_BUILTIN(name)                                           \
  inline float name(float a, float b) { return __builtin_##name##f(a, b); } \
  inline double name(double a, double b) { return __builtin_##name(a, b); }

REEL_UNARY_BUILTIN(exp)
REEL_UNARY_BUILTIN(log)
REEL_UNARY_BUILTIN(expm1)
REEL_UNARY_BUILTIN(log1p)
REEL_UNARY_BUILTIN(sqrt)
REEL_UNARY_BUILTIN(sin)
REEL_UNARY_BUILTIN(cos)
REEL_UNARY_BUILTIN(erf)
REEL_UNARY_BUILTIN(tanh)
REEL_UNARY_BUILTIN(log2)
REEL_UNARY_BUILTIN(log10)
REEL_UNARY_BUILTIN(tan)
REEL_UNARY_BUILTIN(asin)
REEL_UNARY_BUILTIN(acos)
REEL_UNARY_BUILTIN(atan)
REEL_UNARY_BUILTIN(sinh)
REEL_UNARY_BUILTIN(cosh)
REEL_UNARY_BUILTIN(asinh)
REEL_UNARY_BUILTIN(acosh)
REEL_UNARY_BUILTIN(atanh)
REEL_UNARY_BUILTIN(erfc)
REEL_UNARY_BUILTIN(lgamma)
REEL_UNARY_BUILTIN(floor)
REEL_UNARY_BUILTIN(ceil)
REEL_UNARY_BUILTIN(rint)
REEL_UNARY_BUILTIN(trunc)
REEL_UNARY_BUILTIN(round)
REEL_BINARY_BUILTIN(pow)
REEL_BINARY_BUILTIN(fmod)
REEL_BINARY_BUILTIN(copysign)
REEL_BINARY_BUILTIN(nextafter)
REEL_BINARY_BUILTIN(atan2)
REEL_BINARY_BUILTIN(hypot)

// The C library has none. Newton's method rises to it from below.
inline double erfinv(double x) {
  const long double size = __builtin_fabs(x), half_root_pi = 0.886226925452758013649L;
  if (!(size < 1)) return x * (size == 1 ? __builtin_inf() : __builtin_nan(""));
  long double y = half_root_pi * __builtin_sqrtl(-__builtin_log1pl(-size * size));
  for (int step = 0; step < 16; ++step) {
    y += (size < 0.5 ? size - __builtin_erfl(y) : __builtin_erfcl(y) - (1 - size)) * half_root_pi *
         __builtin_expl(y * y);
  }
  return __builtin_copysign(y, x);
}
inline float erfinv(float x) { return erfinv(double(x)); }

inline void __syncthreads() { running->barrier(); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ULL * a * b >> 32; }

extern "C" inline void cudaGraphSetConditional(unsigned long long handle, unsigned value) {
  running->set_condition(handle, value);
}

template <class T>
void atomicAdd(T* total, T x) {
  __builtin_add_overflow(*total, x, total);
}
template <class T>
void atomicMax(T* largest, T x) {
  if (x > *largest) *largest = x;
}
template <class T>
void atomicMin(T* smallest, T x) {
  if (x < *smallest) *smallest = x;
}
inline unsigned atomicExch(unsigned* word, unsigned x) { return __atomic_exchange_n(word, x, __ATOMIC_RELAXED); }
inline void __threadfence_system() {}
inline void atomicAdd(float* total, float x) { *total += x; }
inline void atomicAdd(double* total, double x) { *total += x; }

namespace reel::cuda {

inline float from_f16_bits(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short to_f16_bits(float value) { return __builtin_bit_cast(unsigned short, _Float16(value)); }
inline unsigned short to_bf16_bits(float value) { return __builtin_bit_cast(unsigned short, __bf16(value)); }

template <class T>
T swap_in_warp(const T& value, unsigned bit) {
  static const T* offered[1024];
  offered[threadIdx.x] = &value;
  __syncthreads();
  const T theirs = *offered[threadIdx.x ^ bit];
  __syncthreads();
  return theirs;
}

}  // namespace reel::cuda
