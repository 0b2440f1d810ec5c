#include "reel/device/cpu/simd/depthwise_loop.h"

#include <algorithm>

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/depthwise_loop.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// Some taps of one column of the kernel, which share each load of the gradient. Even and odd pixels have sums of their
// own, so that an addition need not wait for the one before.
template <int Rows>
HWY_INLINE void add_taps(const DepthwiseRow& row, const float* grad, const float* x, int64_t pixels, float* sums) {
  const hn::ScalableTag<float> d;
  const int64_t channels = row.channels, x_step = row.stride * channels, down = row.x_row_step;
  const int64_t sums_step = row.kernel_width * channels;
  for_each_vector(d, 0, channels, [&](auto lanes) HWY_ATTR {
    hn::Vec<decltype(d)> even[Rows], odd[Rows];
    HWY_UNROLL(4)
    for (int i = 0; i < Rows; ++i) even[i] = odd[i] = hn::Zero(d);
    const auto add = [&](auto& totals, int64_t pixel) HWY_ATTR {
      const auto factor = lanes.load(grad + pixel * channels);
      HWY_UNROLL(4)
      for (int i = 0; i < Rows; ++i)
        totals[i] = hn::MulAdd(factor, lanes.load(x + pixel * x_step + i * down), totals[i]);
    };
    for (int64_t pixel = 0; pixel + 1 < pixels; pixel += 2) {
      add(even, pixel);
      add(odd, pixel + 1);
    }
    if (pixels % 2 == 1) add(even, pixels - 1);
    HWY_UNROLL(4)
    for (int i = 0; i < Rows; ++i)
      lanes.store(lanes.load(sums + i * sums_step) + (even[i] + odd[i]), sums + i * sums_step);
  });
}

HWY_FLATTEN void add_row(const DepthwiseRow& row, float* sums) {
  for (int64_t tap = 0; tap < row.kernel_width; ++tap) {
    const int64_t shift = tap * row.dilation - row.padding;
    const auto pixels_before = [&](int64_t edge) {
      return std::min((std::max<int64_t>(edge - shift, 0) + row.stride - 1) / row.stride, row.grad_width);
    };
    const int64_t first = pixels_before(0), pixels = pixels_before(row.x_width) - first;
    for (int64_t i = 0; i < row.x_rows && pixels > 0; i += 4) {
      const float *grad = row.grad + first * row.channels,
                  *x = row.x + i * row.x_row_step + (first * row.stride + shift) * row.channels;
      float* to = sums + (i * row.kernel_width + tap) * row.channels;
      switch (row.x_rows - i) {
        case 1: add_taps<1>(row, grad, x, pixels, to); break;
        case 2: add_taps<2>(row, grad, x, pixels, to); break;
        case 3: add_taps<3>(row, grad, x, pixels, to); break;
        default: add_taps<4>(row, grad, x, pixels, to);
      }
    }
  }
}

}  // namespace

DepthwiseLoop find_depthwise_loop() { return add_row; }

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_depthwise_loop);
DepthwiseLoop depthwise_loop() { return HWY_DYNAMIC_DISPATCH(find_depthwise_loop)(); }

}  // namespace reel::cpu
#endif
