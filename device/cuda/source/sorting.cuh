// The parts of argsort and searchsorted. Both work on keys, which are unsigned integers that sort in the same order as
// the elements.
#pragma once

#include "formulas.cuh"

namespace reel::cuda {

template <class Key, class T>
__device__ Key key_of(T x) {
  constexpr Key sign = Key(1) << (8 * sizeof(Key) - 1);
  if constexpr (is_real<T>) {
    if (x != x) return ~Key(0);
    if (x == 0) return sign;
    Key bits;
    memcpy(&bits, &x, sizeof bits);
    return bits & sign ? ~bits : bits | sign;
  } else {
    return is_unsigned<T> ? Key(x) : Key(i64(x)) ^ sign;
  }
}

/// The first number from `low` up to `high` for which `precedes` does not hold.
template <class Predicate>
__device__ i64 partition_point(i64 low, i64 high, Predicate precedes) {
  while (low < high) {
    const i64 middle = low + (high - low) / 2;
    if (precedes(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/// Rows of `length`, each cut into runs of `width` that are sorted. Only the first `kept` of a run are stored.
template <class Key>
struct Runs {
  __device__ i64 in_row() const { return (length + width - 1) / width; }

  /// The number of stored items in a run of a row. It is 0 past the last run.
  __device__ i64 size(i64 run) const { return formula::maximum<i64>(formula::minimum(kept, length - run * width), 0); }

  Key* keys;
  i64* positions;
  i64 length, width, kept;
};

/// Sorts the runs in one tile of the rows of `x`, by a bitonic network. `runs.width` is a power of two, at most `Tile`.
/// The whole block calls this.
template <int Tile, class Key, class T>
__device__ void sort_tile(const T* x, i64 rows, Key flip, i64 tile, Runs<Key> runs) {
  __shared__ Key keys[Tile];
  __shared__ i32 places[Tile];
  const i32 width = i32(runs.width);
  const i64 in_row = runs.in_row(), first_run = tile * (Tile / width);
  for (i32 i = threadIdx.x; i < Tile; i += blockDim.x) {
    const i64 run = first_run + i / width, row = run / in_row, position = run % in_row * width + i % width;
    const bool inside = row < rows && position < runs.length;
    keys[i] = inside ? key_of<Key>(widen(x[row * runs.length + position])) ^ flip : ~Key(0);
    places[i] = i % width;  // Places break ties, which keeps the sort stable and the padding last.
  }
  __syncthreads();
  for (i32 size = 2; size <= width; size *= 2) {
    for (i32 gap = size / 2; gap > 0; gap /= 2) {
      for (i32 pair = threadIdx.x; pair < Tile / 2; pair += blockDim.x) {
        const i32 i = 2 * pair - (pair & (gap - 1)), j = gap == size / 2 ? i ^ (size - 1) : i + gap;
        const Key key = keys[i];
        const i32 place = places[i];
        if (key < keys[j] || (key == keys[j] && place < places[j])) continue;
        keys[i] = keys[j];
        places[i] = places[j];
        keys[j] = key;
        places[j] = place;
      }
      __syncthreads();
    }
  }
  for (i32 i = threadIdx.x; i < Tile; i += blockDim.x) {
    const i64 run = first_run + i / width;
    if (run / in_row >= rows || i % width >= runs.size(run % in_row)) continue;
    runs.keys[run * runs.kept + i % width] = keys[i];
    runs.positions[run * runs.kept + i % width] = run % in_row * width + places[i];
  }
  __syncthreads();
}

/// Writes `Share` items of a run of `to`, which merges two runs of `from`. A binary search finds how many of the
/// earlier items came from each of the two.
template <int Share, class Key>
__device__ void merge_share(i64 thread, Runs<Key> from, Runs<Key> to) {
  const i64 shares = (to.kept + Share - 1) / Share, merged = thread / shares, begin = thread % shares * Share;
  const i64 run = merged % to.in_row(), end = formula::minimum(begin + Share, to.size(run));
  if (begin >= end) return;
  const i64 left = (merged / to.in_row() * from.in_row() + 2 * run) * from.kept, right = left + from.kept;
  const i64 left_size = from.size(2 * run), right_size = from.size(2 * run + 1);
  const auto left_first = [=](i64 i, i64 j) { return from.keys[left + i] <= from.keys[right + j]; };
  i64 i = partition_point(formula::maximum<i64>(begin - right_size, 0), formula::minimum(begin, left_size),
                          [=](i64 taken) { return left_first(taken, begin - taken - 1); });
  for (i64 place = begin; place < end; ++place) {
    const i64 j = place - i;
    const i64 source = j == right_size || (i < left_size && left_first(i, j)) ? left + i++ : right + j;
    to.keys[merged * to.kept + place] = from.keys[source];
    to.positions[merged * to.kept + place] = from.positions[source];
  }
}

}  // namespace reel::cuda
