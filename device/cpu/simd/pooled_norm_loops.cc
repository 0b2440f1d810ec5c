#include "reel/device/cpu/simd/pooled_norm_loops.h"

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/pooled_norm_loops.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/lanes-inl.h"

#include <hwy/cache_control.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
using Positions = hn::RebindToSigned<Floats>;
using Bytes = hn::Rebind<uint8_t, Floats>;
using Vector = hn::Vec<Floats>;

// The lines of one vector's worth of channels.
struct Line {
  HWY_INLINE Line(auto lanes, const NormLine<const float*>& lines)
      : centre(lanes.load(lines.centre)), slope(lanes.load(lines.slope)), offset(lanes.load(lines.offset)) {}
  HWY_INLINE Vector operator()(Vector x) const { return hn::MulAdd(x - centre, slope, offset); }

  Vector centre, slope, offset;
};

template <bool Whole>
HWY_INLINE Lanes<Bytes, Whole> as_bytes(Lanes<Floats, Whole> lanes) {
  return {lanes.start, lanes.count};
}

// Calls `visit(position, offset)` for each pixel of a window. The hardware prefetcher does not follow the windows, so
// each pixel prefetches its like in the next row of windows.
HWY_INLINE void for_each_pixel(const WindowRow& row, const float* x, const auto& visit) {
  auto position = hn::Zero(Positions());
  for (int64_t i = 0; i < row.height; ++i) {
    for (int64_t at = i * row.row_stride, end = at + row.width * row.channels; at < end; at += row.channels) {
      hwy::Prefetch(x + row.height * row.row_stride + at);
      visit(position, at);
      position += hn::Set(Positions(), 1);
    }
  }
}

HWY_FLATTEN void pool(const WindowRow& given, const float* x, float* pooled, float* winners, uint8_t* choices) {
  const WindowRow row = given;
  for (int64_t place = 0; place < row.windows * row.channels; place += row.channels, x += row.width * row.channels) {
    for_each_vector(Floats(), 0, row.channels, [&](auto lanes) HWY_ATTR {
      const Line line(lanes, row.lines);
      Vector winner = lanes.load(x), peak = line(winner);
      auto choice = hn::Zero(Positions());
      for_each_pixel(row, x + lanes.start, [&](auto position, int64_t at) HWY_ATTR {
        const Vector value = lanes.load(x + at), normalized = line(value);
        const auto stays = hn::Or(normalized <= peak, hn::IsNaN(peak));
        peak = hn::IfThenElse(stays, peak, normalized);
        winner = hn::IfThenElse(stays, winner, value);
        choice = hn::IfThenElse(hn::RebindMask(Positions(), stays), choice, position);
      });
      lanes.store(peak, pooled + place);
      lanes.store(winner, winners + place);
      as_bytes(lanes).store(hn::DemoteTo(Bytes(), choice), choices + place);
    });
  }
}

HWY_FLATTEN void pull_back(const WindowRow& given, const float* grad, const uint8_t* choices, const float* x,
                           float* of_x) {
  const WindowRow row = given;
  for (int64_t place = 0; place < row.windows * row.channels; place += row.channels) {
    const int64_t corner = place * row.width;
    for_each_vector(Floats(), 0, row.channels, [&](auto lanes) HWY_ATTR {
      const Line line(lanes, row.lines);
      const Vector gradient = lanes.load(grad + place), factor = lanes.load(row.lines.factor);
      const auto choice = hn::PromoteTo(Positions(), as_bytes(lanes).load(choices + place));
      for_each_pixel(row, x + corner + lanes.start, [&](auto position, int64_t at) HWY_ATTR {
        const Vector routed = hn::IfThenElseZero(hn::RebindMask(Floats(), choice == position), gradient);
        lanes.store((routed - line(lanes.load(x + corner + at))) * factor, of_x + corner + at);
      });
    });
  }
}

}  // namespace

PooledNormLoops find_pooled_norm_loops() { return {pool, pull_back}; }

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_pooled_norm_loops);
PooledNormLoops pooled_norm_loops() { return HWY_DYNAMIC_DISPATCH(find_pooled_norm_loops)(); }

}  // namespace reel::cpu
#endif
