#include "reel/device/cpu/simd/softmax_loops.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "reel/device/cpu/simd/element_types.h"
#include "reel/ops/internal/primitives.h"

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/softmax_loops.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/real_functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// The sum of `term(lanes)` over a row. Blocks are added in f64, so that a long row loses no digits.
template <class D>
HWY_INLINE hn::TFromD<D> row_sum(D d, int64_t width, const auto& term) {
  constexpr int64_t block = 1024;
  double total = 0;
  for (int64_t begin = 0; begin < width; begin += block) {
    auto partial = hn::Zero(d);
    for_each_vector(d, begin, std::min(begin + block, width),
                    [&](auto lanes) HWY_ATTR { partial = partial + term(lanes); });
    total += hn::ReduceSum(d, partial);
  }
  return static_cast<hn::TFromD<D>>(total);
}

// A row's largest element, and the sum of the exponentials of the distances from it.
template <class T>
struct Exponentials {
  T peak, total;
};

// With `Stores`, each exponential also goes to `y`. The next row is prefetched meanwhile, since the search for its peak
// would do little but wait for memory.
template <bool Stores, class T>
HWY_INLINE Exponentials<T> exponentials(const T* x, int64_t width, T* y = nullptr) {
  constexpr T nothing = -std::numeric_limits<T>::infinity();
  const hn::ScalableTag<T> d;
  auto peak = hn::Set(d, nothing);  // It may miss a NaN, which then reaches the sum.
  for_each_vector(d, 0, width, [&](auto lanes) HWY_ATTR { peak = hn::Max(peak, lanes.load(x, nothing)); });
  peak = hn::MaxOfLanes(d, peak);
  return {hn::GetLane(peak), row_sum(d, width, [&](auto lanes) HWY_ATTR {
            __builtin_prefetch(x + width + lanes.start, 0, 2);
            const auto weight = exp_of_distance(lanes.load(x, nothing) - peak);
            if constexpr (Stores) lanes.store(weight, y);
            return weight;
          })};
}

template <class T, bool Log>
HWY_FLATTEN void forward(const Buffers& buffers, int64_t width, int64_t begin, int64_t end) {
  const hn::ScalableTag<T> d;
  for (int64_t row = begin; row < end; ++row) {
    const T* x = buffers.input<T>(0) + row * width;
    T* y = buffers.output<T>(0) + row * width;
    const auto [largest, total] = exponentials<!Log>(x, width, y);
    const auto peak = hn::Set(d, largest);
    const auto scale = hn::Set(d, Log ? std::log(total) : 1 / total);
    for_each_vector(d, 0, width, [&](auto lanes) HWY_ATTR {
      lanes.store(Log ? lanes.load(x) - peak - scale : lanes.load(y) * scale, y);
    });
  }
}

template <class T, bool Log>
HWY_FLATTEN void backward(const Buffers& buffers, int64_t width, int64_t begin, int64_t end) {
  const hn::ScalableTag<T> d;
  for (int64_t row = begin; row < end; ++row) {
    const T* grad = buffers.input<T>(0) + row * width;
    const T* y = buffers.input<T>(1) + row * width;
    T* dx = buffers.output<T>(0) + row * width;
    const auto total = hn::Set(d, row_sum(d, width, [&](auto lanes) HWY_ATTR {
                                 return Log ? lanes.load(grad) : lanes.load(grad) * lanes.load(y);
                               }));
    if (Log && hn::GetLane(total) == 0) {  // The result does not depend on the probabilities, which may be NaN.
      std::copy_n(grad, width, dx);
      continue;
    }
    for_each_vector(d, 0, width, [&](auto lanes) HWY_ATTR {
      const auto g = lanes.load(grad);
      lanes.store(Log ? hn::NegMulAdd(exp(lanes.load(y)), total, g) : lanes.load(y) * (g - total), dx);
    });
  }
}

template <class T>
HWY_FLATTEN void cross_entropy(const Buffers& buffers, int64_t width, int64_t begin, int64_t end) {
  for (int64_t row = begin; row < end; ++row) {
    const T* x = buffers.input<T>(0) + row * width;
    const auto [peak, total] = exponentials<false>(x, width);
    buffers.output<T>(0)[row] = peak - x[buffers.input<int64_t>(1)[row]] + std::log(total);
  }
}

template <class T>
HWY_FLATTEN void cross_entropy_backward(const Buffers& buffers, int64_t width, int64_t begin, int64_t end) {
  const hn::ScalableTag<T> d;
  for (int64_t row = begin; row < end; ++row) {
    const T grad = buffers.input<T>(0)[row];
    T* dx = buffers.output<T>(0) + row * width;
    if (grad == 0) {  // An ignored example, whose softmax may be NaN.
      std::fill_n(dx, width, T{0});
      continue;
    }
    const T total = exponentials<true>(buffers.input<T>(1) + row * width, width, dx).total;
    const int64_t label = buffers.input<int64_t>(2)[row];
    const T at_label = grad * (dx[label] / total - 1);
    const auto scale = hn::Set(d, grad / total);
    for_each_vector(d, 0, width, [&](auto lanes) HWY_ATTR { lanes.store(lanes.load(dx) * scale, dx); });
    dx[label] = at_label;
  }
}

}  // namespace

SoftmaxLoop find_softmax_loop(const Op& op, DType dtype) {
  return with_float_type(dtype, [&]<class T>(T) {
    if (&op == &prim::cross_entropy) return &cross_entropy<T>;
    if (&op == &prim::cross_entropy_backward) return &cross_entropy_backward<T>;
    if (&op == &prim::softmax) return &forward<T, false>;
    if (&op == &prim::log_softmax) return &forward<T, true>;
    return &op == &prim::softmax_backward ? &backward<T, false> : &backward<T, true>;
  });
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_softmax_loop);
SoftmaxLoop softmax_loop(const Op& op, DType dtype) { return HWY_DYNAMIC_DISPATCH(find_softmax_loop)(op, dtype); }

}  // namespace reel::cpu
#endif
