// Stepping through an array by vectors, the last of which may be partial.

// Highway includes this file once for each instruction set.
#if defined(REEL_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_LANES_INL_H
#undef REEL_LANES_INL_H
#else
#define REEL_LANES_INL_H
#endif

#include "reel/device/cpu/simd/targets.h"

#include <hwy/highway.h>

#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Without F16C, Highway's vector conversions of f16 lose infinities and NaN. Its scalar conversions keep them.
constexpr bool has_f16c = HWY_TARGET != HWY_SSE2;

/// The f32 values of the bits of f16 or bf16 numbers.
template <class Half, class D>
HWY_INLINE hn::Vec<D> widened(D d, hn::Vec<hn::Rebind<uint16_t, D>> bits) {
  if constexpr (has_f16c || !std::is_same_v<Half, hwy::float16_t>) {
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<Half, D>(), bits));
  } else {
    float values[hn::MaxLanes(D())];
    for (size_t i = 0; i < hn::Lanes(d); ++i) {
      values[i] = hwy::F32FromF16(hwy::BitCastScalar<Half>(hn::ExtractLane(bits, i)));
    }
    return hn::LoadU(d, values);
  }
}

/// One vector's worth of positions in an array. `Whole` says that all its lanes are inside the array.
template <class D, bool Whole>
struct Lanes {
  using T = hn::TFromD<D>;
  static constexpr bool whole = Whole;

  /// Loads the lanes from an array of T, or of a narrower type. Lanes past the array's end get `fill`.
  template <class Element>
  HWY_INLINE hn::Vec<D> load(const Element* array, T fill = 0) const {
    if constexpr (hwy::IsSpecialFloat<Element>()) {
      const auto bits = Lanes<hn::Rebind<uint16_t, D>, Whole>{start, count}.load(
          reinterpret_cast<const uint16_t*>(array), hwy::BitCastScalar<uint16_t>(hwy::ConvertScalarTo<Element>(fill)));
      return widened<Element>(D(), bits);
    } else if constexpr (!std::is_same_v<Element, T>) {
      using Narrow = hn::Rebind<Element, D>;
      return hn::PromoteTo(D(), Lanes<Narrow, Whole>{start, count}.load(array, static_cast<Element>(fill)));
    } else if constexpr (Whole) {
      return hn::LoadU(D(), array + start);
    } else {
      return hn::LoadNOr(hn::Set(D(), fill), D(), array + start, count);
    }
  }

  template <class V>
  HWY_INLINE void store(V values, hn::TFromV<V>* array) const {
    if constexpr (Whole) {
      hn::StoreU(values, hn::DFromV<V>(), array + start);
    } else {
      hn::StoreN(values, hn::DFromV<V>(), array + start, count);
    }
  }

  int64_t start;
  size_t count = 0;
};

/// Calls `body(lanes)` for the positions from `begin` to `end`.
template <class D, class Body>
HWY_INLINE void for_each_vector(D d, int64_t begin, int64_t end, const Body& body) {
  const auto width = static_cast<int64_t>(hn::Lanes(d));
  for (; begin + width <= end; begin += width) body(Lanes<D, true>{begin});
  if (begin < end) body(Lanes<D, false>{begin, static_cast<size_t>(end - begin)});
}

/// A vector like `v` with `value` in every lane.
template <class V>
HWY_INLINE V splat(V /*v*/, double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(value));
}

/// maximum and minimum give NaN if either operand is NaN. On x86, Highway's Max and Min give `b` at any NaN.
template <class V>
HWY_INLINE V maximum(V a, V b) {
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    return hn::IfThenElse(hn::IsNaN(a), a, hn::Max(a, b));
  } else {
    return hn::Max(a, b);
  }
}
template <class V>
HWY_INLINE V minimum(V a, V b) {
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    return hn::IfThenElse(hn::IsNaN(a), a, hn::Min(a, b));
  } else {
    return hn::Min(a, b);
  }
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
