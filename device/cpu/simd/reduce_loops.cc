#include "reel/device/cpu/simd/reduce_loops.h"

#include <algorithm>
#include <limits>

#include "reel/device/cpu/simd/element_types.h"

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/reduce_loops.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

template <Reducer R, class Element>
struct Reduction {
  using Number = std::conditional_t<hwy::IsSpecialFloat<Element>(), float, Element>;
  using T = std::conditional_t<R == Reducer::sum && std::is_integral_v<Element>, int64_t, Number>;
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  using Limits = std::numeric_limits<T>;

  static constexpr int64_t half_page = 2048 / sizeof(Element);
  static constexpr T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static constexpr T lowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  static constexpr T identity = R == Reducer::sum    ? T{0}
                                : R == Reducer::prod ? T{1}
                                : R == Reducer::max  ? lowest
                                                     : highest;

  static HWY_INLINE V combine(V a, V b) {
    if constexpr (R == Reducer::sum) return a + b;
    if constexpr (R == Reducer::prod) return hn::Mul(a, b);
    return R == Reducer::max ? maximum(a, b) : minimum(a, b);
  }

  static HWY_INLINE T across_lanes(V v) {
    if constexpr (R == Reducer::sum) return hn::ReduceSum(D(), v);
    if constexpr (R == Reducer::prod) {
      for (size_t half = hn::Lanes(D()) / 2; half > 0; half /= 2) v = hn::Mul(v, hn::SlideDownLanes(D(), v, half));
      return hn::GetLane(v);
    }
    if constexpr (Limits::has_quiet_NaN) {
      if (!hn::AllFalse(D(), hn::IsNaN(v))) return Limits::quiet_NaN();
    }
    return R == Reducer::max ? hn::ReduceMax(D(), v) : hn::ReduceMin(D(), v);
  }

  // Combines four vectors that are `stride` apart. Combining them as a tree leaves only one dependent step for four
  // loads.
  static HWY_INLINE V four(auto lanes, const Element* input, int64_t stride) {
    return combine(combine(lanes.load(input), lanes.load(input + stride)),
                   combine(lanes.load(input + 2 * stride), lanes.load(input + 3 * stride)));
  }

  static HWY_INLINE T along_row(const Element* input, int64_t count) {
    const auto width = static_cast<int64_t>(hn::Lanes(D()));
    V total = hn::Set(D(), identity);
    int64_t done = 0;
    for (; done + 4 * width <= count; done += 4 * width) {
      total = combine(total, four(Lanes<D, true>{done}, input, width));
    }
    for_each_vector(D(), done, count,
                    [&](auto lanes) HWY_ATTR { total = combine(total, lanes.load(input, identity)); });
    return across_lanes(total);
  }

  static HWY_INLINE void prefetch(const Element* first, size_t count) {
    for (size_t i = 0; i < count; i += 64 / sizeof(Element)) __builtin_prefetch(first + i);
  }

  // Takes the rows 16 at a time: few enough for the prefetcher to follow, and enough to make the stores rare. With
  // `fetches`, later rows are prefetched in the order of their addresses.
  static HWY_INLINE void down_columns(const Element* input, int64_t stride, int64_t rows, int64_t columns, T* output,
                                      bool fetches) {
    for (int64_t first = 0; first < rows; first += 16) {
      const int64_t end = std::min(first + 16, rows);
      for_each_vector(D(), 0, columns, [&](auto lanes) HWY_ATTR {
        if (fetches) prefetch(input + end * stride + half_page + 16 * lanes.start, 16 * hn::MaxLanes(D()));
        V total = hn::Set(D(), identity);
        int64_t row = first;
        for (; row + 4 <= end; row += 4) total = combine(total, four(lanes, input + row * stride, stride));
        for (; row < end; ++row) total = combine(total, lanes.load(input + row * stride));
        lanes.store(first == 0 ? total : combine(lanes.load(output), total), output);
      });
    }
  }

  static HWY_FLATTEN void run(const ReducePass& pass, const void* input, void* output, int64_t begin, int64_t end) {
    const int64_t chunks = pass.chunks();
    const int64_t strips = pass.strips();
    // The hardware prefetcher does not follow rows that share a page, which matters if they are not in the cache.
    const bool fetches = pass.inner <= half_page && pass.outer * pass.count * pass.inner > 128 * half_page;
    int64_t strip = begin % strips;
    int64_t chunk = begin / strips % chunks;
    int64_t outer = begin / strips / chunks;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = strip * ReducePass::strip;
      const int64_t count = std::min(pass.chunk, pass.count - chunk * pass.chunk);
      const Element* source =
          static_cast<const Element*>(input) + (outer * pass.count + chunk * pass.chunk) * pass.inner + column;
      T* destination = static_cast<T*>(output) + (outer * chunks + chunk) * pass.inner + column;
      if (pass.inner == 1) {
        *destination = along_row(source, count);
      } else {
        down_columns(source, pass.inner, count, std::min(ReducePass::strip, pass.inner - column), destination, fetches);
      }
      if (++strip < strips) continue;
      strip = 0;
      if (++chunk < chunks) continue;
      chunk = 0;
      ++outer;
    }
  }
};

}  // namespace

ReduceLoop find_reduce_loop(Reducer reducer, DType dtype) {
  const auto loop_for = [reducer]<class T>(T) {
    // Sums and products wrap, so those of u64 have the same bits as those of i64.
    using Term = std::conditional_t<std::is_same_v<T, uint64_t>, int64_t, T>;
    if (reducer == Reducer::sum) return &Reduction<Reducer::sum, Term>::run;
    if constexpr (!std::is_integral_v<T> || sizeof(T) == 8) {
      if (reducer == Reducer::prod) return &Reduction<Reducer::prod, Term>::run;
    }
    return reducer == Reducer::max ? &Reduction<Reducer::max, T>::run : &Reduction<Reducer::min, T>::run;
  };
  if (is_half(dtype)) return dtype == DType::f16 ? loop_for(hwy::float16_t{}) : loop_for(hwy::bfloat16_t{});
  return with_element_type(dtype, loop_for);
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_reduce_loop);
ReduceLoop reduce_loop(Reducer reducer, DType dtype) { return HWY_DYNAMIC_DISPATCH(find_reduce_loop)(reducer, dtype); }

}  // namespace reel::cpu
#endif
