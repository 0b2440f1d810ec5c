#include "reel/device/cpu/simd/convolution_loops.h"

#include <algorithm>
#include <type_traits>

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/convolution_loops.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// Adds the gradients of `Rows` taps in one column of the kernel, which share each load of the output's gradient. Even
// and odd pixels have separate sums, so that an addition need not wait for the previous one.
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

HWY_FLATTEN void add_products(Pixels<double> sums, Pixels<const double> a, Pixels<const double> b, int64_t pixels,
                              int64_t channels) {
  for (int64_t i = 0; i < pixels; ++i, sums.first += sums.step, a.first += a.step, b.first += b.step) {
    for_each_vector(hn::ScalableTag<double>(), 0, channels, [&](auto lanes) HWY_ATTR {
      lanes.store(hn::MulAdd(lanes.load(a.first), lanes.load(b.first), lanes.load(sums.first)), sums.first);
    });
  }
}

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

// The transposes of from_kernel and to_image.
HWY_INLINE Line to_kernel(const Vector* x) {
  return {x[0] + half(x[1] + x[2]), half(x[1] - x[2]), half(x[1] + x[2]) + x[3]};
}
HWY_INLINE Line from_gradient(const Vector* x) { return {x[0], x[0] + x[1], x[0] - x[1], hn::Neg(x[1])}; }

// Applies `Change` to each row, and then to each column.
template <Line (*Change)(const Vector*), int From, int To>
HWY_FLATTEN auto transform(std::conditional_t<To == 4, const Square&, Spaced> from,
                           std::conditional_t<To == 4, Spaced, const Square&> to, int64_t channels) {
  constexpr bool leads_back = To < 4;
  const hn::ScalableTag<float> d;
  Vector zeros = hn::Zero(d);  // Stays zero unless a result is infinite or NaN.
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

DepthwiseLoop find_depthwise_loop() { return add_row; }

PixelLoop find_pixel_loop() { return add_products; }

WinogradLoops find_winograd_loops() {
  return {transform<from_image, 4, 4>, transform<from_kernel, 3, 4>, transform<from_gradient, 2, 4>,
          transform<to_image, 4, 2>, transform<to_kernel, 4, 3>};
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_depthwise_loop);
DepthwiseLoop depthwise_loop() { return HWY_DYNAMIC_DISPATCH(find_depthwise_loop)(); }

HWY_EXPORT(find_pixel_loop);
PixelLoop pixel_loop() { return HWY_DYNAMIC_DISPATCH(find_pixel_loop)(); }

HWY_EXPORT(find_winograd_loops);
WinogradLoops winograd_loops() { return HWY_DYNAMIC_DISPATCH(find_winograd_loops)(); }

}  // namespace reel::cpu
#endif
