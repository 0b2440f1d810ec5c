// The GPU's own instructions that the kernels use. The emulator replaces this file.
#pragma once

namespace reel::cuda {

__device__ inline float from_f16_bits(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ inline unsigned short to_f16_bits(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

__device__ inline unsigned short to_bf16_bits(float value) {
#if __CUDA_ARCH__ >= 800
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const unsigned bits = __float_as_uint(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

/// Exchanges a value with the thread whose number differs in `bit`, which is below 32. The whole warp must call this.
template <class T>
__device__ T swap_in_warp(const T& value, unsigned bit) {
  unsigned words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (unsigned& word : words) word = __shfl_xor_sync(0xffffffff, word, bit);
  T theirs;
  memcpy(&theirs, words, sizeof(T));
  return theirs;
}

}  // namespace reel::cuda
