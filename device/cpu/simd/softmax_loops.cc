#include "reel/device/cpu/simd/softmax_loops.h"

#include <algorithm>
#include <array>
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

using Floats = hn::ScalableTag<float>;
constexpr Floats floats;
constexpr int64_t floats_width = hn::MaxLanes(floats);

// A short row is one chain of dependent steps. So each step is taken for several rows, whose chains then overlap.
constexpr int64_t rows_together = 8;

// Replaces the last vector's lanes from `seen` on by `fill`, and returns that vector's end.
HWY_INLINE int64_t pad(float* row, int64_t seen, float fill) {
  const int64_t last = (seen - 1) / floats_width * floats_width;
  const auto is_seen = hn::FirstN(floats, seen - last);
  hn::StoreU(hn::IfThenElse(is_seen, hn::LoadU(floats, row + last), hn::Set(floats, fill)), floats, row + last);
  return last + floats_width;
}

// Stores `value(j)` at each vector of a row up to `end`, and zeros from there to `keys`.
HWY_INLINE void finish_row(float* row, int64_t end, int64_t keys, const auto& value) {
  for (int64_t j = 0; j < keys; j += floats_width) hn::StoreU(j < end ? value(j) : hn::Zero(floats), floats, row + j);
}

HWY_FLATTEN void weigh(const Scores& given, float* log_totals) {
  constexpr float nothing = -std::numeric_limits<float>::infinity();
  const Scores scores = given;
  for (int64_t top = 0; top < scores.rows; top += rows_together) {
    const int64_t count = std::min(rows_together, scores.rows - top);
    const auto row = [&](int64_t i) { return scores.first + (top + i) * scores.stride; };
    std::array<int64_t, rows_together> ends;
    std::array<float, rows_together> peaks, totals;
    for (int64_t i = 0; i < count; ++i) {
      ends[i] = pad(row(i), scores.seen(top + i), nothing);
      auto peak = hn::Set(floats, nothing);  // It may miss a NaN, which then reaches the sum.
      for (int64_t j = 0; j < ends[i]; j += floats_width) peak = hn::Max(peak, hn::LoadU(floats, row(i) + j));
      peaks[i] = hn::ReduceMax(floats, peak);
    }
    for (int64_t i = 0; i < count; ++i) {
      const auto shift = hn::Set(floats, peaks[i] == nothing ? 0 : peaks[i]);
      auto total = hn::Zero(floats);
      for (float *at = row(i), *end = at + ends[i]; at != end; at += floats_width) {
        const auto weight = exp_of_distance(hn::LoadU(floats, at) - shift);
        hn::StoreU(weight, floats, at);
        total += weight;
      }
      totals[i] = hn::ReduceSum(floats, total);
    }
    for (int64_t i = 0; i < count; ++i) {
      const auto scale = hn::Set(floats, totals[i] == 0 ? 0 : 1 / totals[i]);
      finish_row(row(i), ends[i], scores.keys,
                 [&](int64_t j) HWY_ATTR { return hn::LoadU(floats, row(i) + j) * scale; });
    }
    for (int64_t i = 0; log_totals && i < count; ++i) log_totals[top + i] = peaks[i] + std::log(totals[i]);
  }
}

HWY_FLATTEN void pull_back(const Scores& given, float* gradients) {
  const Scores weights = given;
  for (int64_t top = 0; top < weights.rows; top += rows_together) {
    const int64_t count = std::min(rows_together, weights.rows - top);
    const auto start = [&](int64_t i) { return (top + i) * weights.stride; };
    const auto load = [&](const float* rows, int64_t i, int64_t j)
                          HWY_ATTR { return hn::LoadU(floats, rows + start(i) + j); };
    std::array<int64_t, rows_together> ends;
    std::array<float, rows_together> means;
    for (int64_t i = 0; i < count; ++i) {
      ends[i] = pad(gradients + start(i), weights.seen(top + i), 0);
      auto mean = hn::Zero(floats);
      for (int64_t j = 0; j < ends[i]; j += floats_width)
        mean = hn::MulAdd(load(weights.first, i, j), load(gradients, i, j), mean);
      means[i] = hn::ReduceSum(floats, mean);
    }
    for (int64_t i = 0; i < count; ++i) {
      const auto mean = hn::Set(floats, means[i]);
      finish_row(gradients + start(i), ends[i], weights.keys,
                 [&](int64_t j) HWY_ATTR { return load(weights.first, i, j) * (load(gradients, i, j) - mean); });
    }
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

AttentionLoops find_attention_loops() { return {weigh, pull_back}; }

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_softmax_loop);
SoftmaxLoop softmax_loop(const Op& op, DType dtype) { return HWY_DYNAMIC_DISPATCH(find_softmax_loop)(op, dtype); }

HWY_EXPORT(find_attention_loops);
AttentionLoops attention_loops() { return HWY_DYNAMIC_DISPATCH(find_attention_loops)(); }

}  // namespace reel::cpu
#endif
