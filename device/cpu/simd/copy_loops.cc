#include "reel/device/cpu/simd/copy_loops.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "reel/device/cpu/simd/element_types.h"

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/copy_loops.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE void move_singly(const T* source, MatrixStrides from, T* destination, MatrixStrides to, int64_t rows,
                            int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(destination + row * to.row + column * to.column, source + row * from.row + column * from.column,
                  sizeof(T));
    }
  }
}

// Loads a vector whose blocks of 16 bytes come from lines of the source that are as many apart as a block has lanes.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const hn::TFromD<D>* source, int64_t from) {
  if constexpr (hn::MaxLanes(D()) * sizeof(*source) == 16) {
    return hn::LoadU(d, source);
  } else {
    const hn::Half<D> half;
    const auto lines = static_cast<int64_t>(hn::MaxLanes(half));
    return hn::Combine(d, load_blocks(half, source + lines * from, from), load_blocks(half, source, from));
  }
}

// Writes as many rows of the destination as 16 bytes have elements, by the widest vectors that fit. Shuffles stay
// within blocks of 16 bytes: each round interleaves the first half of the vectors with the second half.
template <class D, class T>
HWY_INLINE void transpose_rows(D d, const T* source, int64_t from, T* destination, int64_t to, int64_t columns) {
  constexpr int64_t lanes = hn::MaxLanes(D()), rows = 16 / sizeof(T);
  for (; columns >= lanes; columns -= lanes, source += lanes * from, destination += lanes) {
    hn::Vec<D> now[rows], next[rows];
    HWY_UNROLL(8)
    for (int64_t i = 0; i < rows; ++i) now[i] = load_blocks(d, source + i * from, from);
    HWY_UNROLL(3)
    for (int64_t done = 1; done < rows; done *= 2) {
      HWY_UNROLL(4)
      for (int64_t i = 0; i < rows / 2; ++i) {
        next[2 * i] = hn::InterleaveLower(d, now[i], now[i + rows / 2]);
        next[2 * i + 1] = hn::InterleaveUpper(d, now[i], now[i + rows / 2]);
      }
      HWY_UNROLL(8)
      for (int64_t i = 0; i < rows; ++i) now[i] = next[i];
    }
    HWY_UNROLL(8)
    for (int64_t i = 0; i < rows; ++i) hn::StoreU(now[i], d, destination + i * to);
  }
  if constexpr (lanes > rows) {
    transpose_rows(hn::Half<D>(), source, from, destination, to, columns);
  } else {
    move_singly(source, {1, from}, destination, {to, 1}, rows, columns);
  }
}

// Copies a tile from a column-major source to a row-major destination.
template <class T>
HWY_INLINE void transpose_tile(const T* source, MatrixStrides from, T* destination, MatrixStrides to, int64_t rows,
                               int64_t columns) {
  int64_t row = 0;
  if constexpr (sizeof(T) > 1) {
    for (constexpr int64_t step = 16 / sizeof(T); row + step <= rows; row += step) {
      transpose_rows(hn::ScalableTag<T>(), source + row, from.column, destination + row * to.row, to.row, columns);
    }
  }
  move_singly(source + row, from, destination + row * to.row, to, rows - row, columns);
}

// Prefetches `count` runs of `length` elements, which start `stride` apart.
template <class T>
HWY_INLINE void fetch_runs(const T* first, int64_t stride, int64_t count, int64_t length) {
  constexpr int64_t line = 64 / sizeof(T);
  for (int64_t run = 0; run < count; ++run) {
    // Start from the end, since a run's first cache line is the last line of the run before it.
    for (int64_t i = length - 1; i >= 0; i -= line) __builtin_prefetch(first + run * stride + i, 0, 2);
  }
}

// Transposes a whole matrix in tall panels, which read long runs of the source. The hardware prefetcher follows neither
// side. So if the matrix is too large for the cache, each tile prefetches its neighbour in the next panel.
template <class T>
HWY_INLINE void transpose_matrix(const T* source, MatrixStrides from, T* destination, MatrixStrides to, int64_t rows,
                                 int64_t columns) {
  constexpr int64_t panel_height = 256, tile_height = std::max<int64_t>(16, 64 / sizeof(T)), cached_bytes = 4 << 20;
  // Columns that lie a multiple of 1 KiB apart compete for a few sets of the cache.
  const int64_t panel_width = sizeof(T) >= 4 && from.column * sizeof(T) % 1024 == 0 ? 16 : 32;
  const bool fetches = rows * columns * static_cast<int64_t>(sizeof(T)) > cached_bytes;
  for (int64_t top = 0; top < rows; top += panel_height) {
    const int64_t bottom = std::min(rows, top + panel_height);
    for (int64_t column = 0; column < columns; column += panel_width) {
      const int64_t width = std::min(panel_width, columns - column);
      const int64_t next_width = fetches ? std::min(panel_width, columns - column - width) : 0;
      for (int64_t row = top; row < bottom; row += tile_height) {
        const int64_t height = std::min(tile_height, bottom - row);
        const T* read = source + row + column * from.column;
        T* written = destination + row * to.row + column;
        if (next_width > 0) {
          fetch_runs(read + width * from.column, from.column, next_width, height);
          fetch_runs(written + width, to.row, height, next_width);
        }
        transpose_tile(read, from, written, to, height, width);
      }
    }
  }
}

template <class T>
void move_matrix(const void* untyped_source, MatrixStrides from, void* untyped_destination, MatrixStrides to,
                 int64_t rows, int64_t columns) {
  const auto* source = static_cast<const T*>(untyped_source);
  auto* destination = static_cast<T*>(untyped_destination);
  if (to.column == 1 && from.column == 1) {
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(destination + row * to.row, source + row * from.row, columns * sizeof(T));
    }
  } else if (to.column == 1 && from.column == 0) {
    const hn::ScalableTag<T> d;
    for (int64_t row = 0; row < rows; ++row) {
      const auto value = hn::Set(d, source[row * from.row]);
      for_each_vector(d, 0, columns, [&](auto lanes) HWY_ATTR { lanes.store(value, destination + row * to.row); });
    }
  } else if (to.column == 1 && from.row == 1) {
    transpose_matrix(source, from, destination, to, rows, columns);
  } else {
    move_singly(source, from, destination, to, rows, columns);
  }
}

template <class To, class From>
HWY_INLINE To converted(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    constexpr To lowest = std::numeric_limits<To>::min();
    constexpr To highest = std::numeric_limits<To>::max();
    if (value >= static_cast<From>(highest)) return highest;
    if (value <= static_cast<From>(lowest)) return lowest;
    return hwy::ScalarIsNaN(value) ? To{0} : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

// The compiler vectorises this.
template <class From, class To>
void convert(const void* HWY_RESTRICT source, void* HWY_RESTRICT destination, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    static_cast<To*>(destination)[i] = converted<To>(static_cast<const From*>(source)[i]);
  }
}

// An integer wraps, so the result's bits do not depend on whether the result is signed. They depend on whether the
// source is signed only if the result is wider. Pairs of types that give the same bits share one loop.
template <class From, class To>
constexpr ConvertLoop shared_conversion() {
  if constexpr (std::is_floating_point_v<From> || std::is_floating_point_v<To>) {
    return convert<From, To>;
  } else {
    using Source = std::conditional_t<sizeof(To) <= sizeof(From), std::make_unsigned_t<From>, From>;
    return convert<Source, std::conditional_t<std::is_same_v<To, bool>, bool, hwy::UnsignedFromSize<sizeof(To)>>>;
  }
}

// A kernel converts a short run, computes, and converts back. The conversions fetch the next run, so that memory does
// not stand idle in between.
HWY_INLINE void fetch_next_run(const void* address) { __builtin_prefetch(static_cast<const char*>(address) + 2048); }

template <class Half>
void widen(const void* source, void* destination, int64_t count) {
  for_each_vector(hn::ScalableTag<float>(), 0, count, [=](auto lanes) HWY_ATTR {
    fetch_next_run(static_cast<const Half*>(source) + lanes.start);
    lanes.store(lanes.load(static_cast<const Half*>(source)), static_cast<float*>(destination));
  });
}

template <class Half>
void narrow(const void* source, void* destination, int64_t count) {
  const hn::ScalableTag<float> d;
  const auto* from = static_cast<const float*>(source);
  auto* to = static_cast<uint16_t*>(destination);
  int64_t done = 0;
  if constexpr (std::is_same_v<Half, hwy::bfloat16_t>) {
    const hn::ScalableTag<uint16_t> bits;
    for (const auto step = static_cast<int64_t>(hn::Lanes(bits)); done + step <= count; done += step) {
      fetch_next_run(to + done);
      const auto both = hn::OrderedDemote2To(hn::ScalableTag<Half>(), hn::LoadU(d, from + done),
                                             hn::LoadU(d, from + done + step / 2));
      hn::StoreU(hn::BitCast(bits, both), bits, to + done);
    }
  } else if constexpr (!has_f16c) {
    for (; done < count; ++done) to[done] = hwy::BitCastScalar<uint16_t>(hwy::F16FromF32(from[done]));
  }
  for_each_vector(d, done, count, [=](auto lanes) HWY_ATTR {
    fetch_next_run(to + lanes.start);
    const auto halves = hn::DemoteTo(hn::Rebind<Half, decltype(d)>(), lanes.load(from));
    lanes.store(hn::BitCast(hn::Rebind<uint16_t, decltype(d)>(), halves), to);
  });
}

}  // namespace

MoveLoop find_move_loop(DType dtype) {
  return with_word_type(dtype, []<class T>(T) { return &move_matrix<T>; });
}

ConvertLoop find_convert_loop(DType from, DType to) {
  if (is_half(from)) return from == DType::f16 ? widen<hwy::float16_t> : widen<hwy::bfloat16_t>;
  if (is_half(to)) return to == DType::f16 ? narrow<hwy::float16_t> : narrow<hwy::bfloat16_t>;
  return with_element_type(from, [to]<class From>(From) {
    return to == DType::boolean ? shared_conversion<From, bool>()
                                : with_element_type(to, []<class To>(To) { return shared_conversion<From, To>(); });
  });
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_move_loop);
MoveLoop move_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_move_loop)(dtype); }

HWY_EXPORT(find_convert_loop);
ConvertLoop convert_loop(DType from, DType to) { return HWY_DYNAMIC_DISPATCH(find_convert_loop)(from, to); }

}  // namespace reel::cpu
#endif
