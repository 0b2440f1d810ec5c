// The building blocks of the loops that loop.cc writes: arguments, positions, wide loads, and merging the threads'
// totals.
#pragma once

#include "elements.cuh"

namespace reel::cuda {

/// A kernel's one argument: its addresses, sizes and strides.
template <int N>
struct Words {
  u64 w[N];
};

/// In a joined launch, the part that this block belongs to. It has the part's words, and this block's place among the
/// part's blocks.
struct Part {
  const u64* w;
  u32 block, blocks;
};

/// Each record holds the grid position where a part's blocks end, and then the part's words.
__device__ inline Part part_of(const u64* records, int record_size) {
  u32 first = 0;
  for (; blockIdx.x >= u32(*records); records += record_size) first = u32(*records);
  return {records + 1, blockIdx.x - first, u32(*records) - first};
}

/// The outputs that a kernel must not write, one bit each: the `guarded` ones, if the alarm is set.
__device__ inline u64 blocked_outputs(u64 guarded, u64 alarm) { return guarded && *(const u32*)alarm ? guarded : 0; }

/// Divides `rest` by `size`, and returns the remainder. Below 2^31, it multiplies by a reciprocal that the host has
/// computed.
__device__ inline i32 take_digit(i32& rest, u64 size, u64 reciprocal) {
  const i32 whole = rest;
  rest = i32((__umulhi(u32(whole), u32(reciprocal)) + u32(whole)) >> u32(reciprocal >> 32));
  return whole - rest * i32(size);
}
__device__ inline i64 take_digit(i64& rest, u64 size, u64 /*reciprocal*/) {
  const i64 whole = rest;
  rest = whole / i64(size);
  return whole - rest * i64(size);
}

/// Neighbours along the innermost axis, which one instruction can move.
template <class T, int Width>
struct alignas(sizeof(T) * Width) Pack {
  T lane[Width];
};

/// Loads the first `lanes` elements of a pack. `whole` says that all the lanes exist, and that the pack is aligned.
template <int Width, class T>
__device__ Pack<T, Width> load(const T* first, int lanes, bool whole) {
  if (whole) return *reinterpret_cast<const Pack<T, Width>*>(first);
  Pack<T, Width> pack = {};
#pragma unroll
  for (int i = 0; i < Width; ++i) {
    if (i < lanes) pack.lane[i] = first[i];
  }
  return pack;
}

template <int Width, class T>
__device__ void store(const Pack<T, Width>& pack, T* first, int lanes, bool whole) {
  if (whole) {
    *reinterpret_cast<Pack<T, Width>*>(first) = pack;
    return;
  }
#pragma unroll
  for (int i = 0; i < Width; ++i) {
    if (i < lanes) first[i] = pack.lane[i];
  }
}

/// Like swap_in_warp, for any `bit`. It goes through a table in shared memory, whose size is bounded whatever the
/// value's size. The whole block must call this.
template <int BlockSize, class T>
__device__ T swap_in_block(const T& value, u32 bit) {
  constexpr int count = (sizeof(T) + 7) / 8, rows = count < 8 ? count : 8;
  __shared__ u64 table[rows][BlockSize];
  u64 words[count] = {};
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (int first = 0; first < count; first += rows) {
#pragma unroll
    for (int i = 0; i < rows; ++i) {
      if (first + i < count) table[i][threadIdx.x] = words[first + i];
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < rows; ++i) {
      if (first + i < count) words[first + i] = table[i][threadIdx.x ^ bit];
    }
    __syncthreads();
  }
  T theirs;
  memcpy(&theirs, words, sizeof(T));
  return theirs;
}

/// Gives each thread the merged totals of its team: the `members` threads, `spacing` apart, that share a result. Both
/// are powers of two. The whole block calls this, and the order of the merges is always the same.
template <int BlockSize, class Totals>
__device__ void merge_team(Totals& totals, u32 members, u32 spacing) {
  for (u32 bit = spacing; bit < spacing * members; bit *= 2) {
    Totals theirs = bit < 32 ? swap_in_warp(totals, bit) : swap_in_block<BlockSize>(totals, bit);
    if (threadIdx.x & bit) {
      theirs.merge(totals);
      totals = theirs;
    } else {
      totals.merge(theirs);
    }
  }
}

}  // namespace reel::cuda
