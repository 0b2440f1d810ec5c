#include "reel/device/cpu/simd/winograd_loops.h"

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/winograd_loops.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

using Vector = hn::Vec<hn::ScalableTag<float>>;

// A row or a column, of up to 4 places.
struct Line {
  Vector at[4];
};

HWY_INLINE Vector half(Vector x) { return x * splat(x, 0.5); }

HWY_INLINE Line from_image(const Vector* x) { return {x[0] - x[2], x[1] + x[2], x[2] - x[1], x[1] - x[3]}; }
HWY_INLINE Line from_kernel(const Vector* x) {
  return {x[0], half(x[0] + x[2] + x[1]), half(x[0] + x[2] - x[1]), x[2]};
}
HWY_INLINE Line to_image(const Vector* x) { return {x[0] + x[1] + x[2], x[1] - x[2] - x[3]}; }

// The transposes of the last two.
HWY_INLINE Line to_kernel(const Vector* x) {
  return {x[0] + half(x[1] + x[2]), half(x[1] - x[2]), half(x[1] + x[2]) + x[3]};
}
HWY_INLINE Line from_gradient(const Vector* x) { return {x[0], x[0] + x[1], x[0] - x[1], hn::Neg(x[1])}; }

// Changes each row, and then each column.
template <Line (*Change)(const Vector*), int From, int To>
HWY_FLATTEN auto transform(const Square& from, const Square& to, int64_t channels) {
  constexpr bool leads_back = To < 4;
  const hn::ScalableTag<float> d;
  Vector zeros = hn::Zero(d);  // Until it meets an infinity or a NaN.
  for_each_vector(d, 0, channels, [&](auto lanes) HWY_ATTR {
    Line rows[From], given{};
    HWY_UNROLL(4)
    for (int i = 0; i < From; ++i) {
      HWY_UNROLL(4)
      for (int j = 0; j < From; ++j) given.at[j] = lanes.load(from[From * i + j]);
      rows[i] = Change(given.at);
    }
    HWY_UNROLL(4)
    for (int j = 0; j < To; ++j) {
      HWY_UNROLL(4)
      for (int i = 0; i < From; ++i) given.at[i] = rows[i].at[j];
      const Line column = Change(given.at);
      HWY_UNROLL(4)
      for (int i = 0; i < To; ++i) {
        lanes.store(column.at[i], to[To * i + j]);
        if constexpr (leads_back) zeros = hn::Or(zeros, column.at[i] * hn::Zero(d));
      }
    }
  });
  if constexpr (leads_back) return hn::AllFalse(d, hn::IsNaN(zeros));
}

}  // namespace

WinogradLoops find_winograd_loops() {
  return {transform<from_image, 4, 4>, transform<from_kernel, 3, 4>, transform<from_gradient, 2, 4>,
          transform<to_image, 4, 2>, transform<to_kernel, 4, 3>};
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_winograd_loops);
WinogradLoops winograd_loops() { return HWY_DYNAMIC_DISPATCH(find_winograd_loops)(); }

}  // namespace reel::cpu
#endif
