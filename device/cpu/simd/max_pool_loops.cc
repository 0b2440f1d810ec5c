#include "reel/device/cpu/simd/max_pool_loops.h"

#include <algorithm>
#include <limits>

#include "reel/device/cpu/simd/element_types.h"
#include "reel/ops/internal/primitives.h"

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/max_pool_loops.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// The pixels that one position of the window covers inside the image.
struct Pixels {
  Pixels(const Window& w, int64_t row, int64_t column)
      : top(std::max<int64_t>(row * w.stride.height - w.padding.height, 0)),
        bottom(std::min(row * w.stride.height - w.padding.height + w.kernel.height, w.image.height)),
        left(std::max<int64_t>(column * w.stride.width - w.padding.width, 0)),
        right(std::min(column * w.stride.width - w.padding.width + w.kernel.width, w.image.width)),
        image_width(w.image.width) {}

  HWY_INLINE void for_each(const auto& visit) const {
    for (int64_t row = top; row < bottom; ++row) {
      for (int64_t column = left; column < right; ++column) visit(row * image_width + column);
    }
  }

  int64_t top, bottom, left, right, image_width;
};

int64_t area(Size2d size) { return size.height * size.width; }

template <class T>
HWY_FLATTEN void forward(const Buffers& buffers, const Window& window, int64_t channels, int64_t image, int64_t begin,
                         int64_t end) {
  const hn::ScalableTag<T> d;
  const Size2d places = window.output();
  const T* x = buffers.input<T>(0) + image * area(window.image) * channels;
  T* y = buffers.output<T>(0) + image * area(places) * channels;
  for (int64_t row = 0; row < places.height; ++row) {
    for (int64_t column = 0; column < places.width; ++column, y += channels) {
      const Pixels pixels(window, row, column);
      for_each_vector(d, begin, end, [&](auto lanes) HWY_ATTR {
        auto peak = hn::Set(d, -std::numeric_limits<T>::infinity());
        pixels.for_each([&](int64_t pixel) HWY_ATTR { peak = maximum(peak, lanes.load(x + pixel * channels)); });
        lanes.store(peak, y);
      });
    }
  }
}

// Finds each window's first maximum again from the output, which spares the forward op from storing positions.
template <class T>
HWY_FLATTEN void backward(const Buffers& buffers, const Window& window, int64_t channels, int64_t image, int64_t begin,
                          int64_t end) {
  const hn::ScalableTag<T> d;
  const Size2d places = window.output();
  const T* grad = buffers.input<T>(0) + image * area(places) * channels;
  const T* x = buffers.input<T>(1) + image * area(window.image) * channels;
  const T* y = buffers.input<T>(2) + image * area(places) * channels;
  T* dx = buffers.output<T>(0) + image * area(window.image) * channels;

  // Rows are cleared just before their first use, so that they are still in the cache then.
  int64_t cleared = 0;
  const auto clear_rows_to = [&](int64_t bottom) HWY_ATTR {
    for (; cleared < bottom * window.image.width; ++cleared) {
      for_each_vector(d, begin, end, [&](auto lanes) HWY_ATTR { lanes.store(hn::Zero(d), dx + cleared * channels); });
    }
  };
  // If every pixel of a row is in exactly one window, the row is written once and need not be cleared.
  const auto tiles = [&](int64_t Size2d::* axis) {
    return window.kernel.*axis == window.stride.*axis && window.padding.*axis == 0;
  };
  const bool writes_once =
      tiles(&Size2d::height) && tiles(&Size2d::width) && window.image.width % window.kernel.width == 0;
  if (writes_once) cleared = places.height * window.kernel.height * window.image.width;
  for (int64_t row = 0; row < places.height; ++row) {
    for (int64_t column = 0; column < places.width; ++column, y += channels, grad += channels) {
      const Pixels pixels(window, row, column);
      clear_rows_to(pixels.bottom);
      for_each_vector(d, begin, end, [&](auto lanes) HWY_ATTR {
        const auto peak = lanes.load(y);
        auto unclaimed = lanes.load(grad);
        pixels.for_each([&](int64_t pixel) HWY_ATTR {
          const auto value = lanes.load(x + pixel * channels);
          const auto is_peak = hn::Or(value == peak, hn::IsNaN(value));
          const auto earlier = writes_once ? hn::Zero(d) : lanes.load(dx + pixel * channels);
          lanes.store(earlier + hn::IfThenElseZero(is_peak, unclaimed), dx + pixel * channels);
          unclaimed = hn::IfThenZeroElse(is_peak, unclaimed);
        });
      });
    }
  }
  clear_rows_to(window.image.height);
}

}  // namespace

MaxPoolLoop find_max_pool_loop(const Op& op, DType dtype) {
  return with_float_type(dtype, [&]<class T>(T) { return &op == &prim::max_pool2d ? &forward<T> : &backward<T>; });
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_max_pool_loop);
MaxPoolLoop max_pool_loop(const Op& op, DType dtype) { return HWY_DYNAMIC_DISPATCH(find_max_pool_loop)(op, dtype); }

}  // namespace reel::cpu
#endif
