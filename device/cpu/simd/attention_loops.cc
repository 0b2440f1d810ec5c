#include "reel/device/cpu/simd/attention_loops.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <tuple>

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/attention_loops.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/real_functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

template <class T>
constexpr hn::ScalableTag<T> d;
template <class T>
constexpr int64_t width = hn::MaxLanes(d<T>);

// A short row is one chain of dependent steps. So each step is taken for several rows, whose chains then overlap.
constexpr int64_t rows_together = 8;

// Replaces the last vector's lanes from `seen` on by `fill`, and returns that vector's end.
template <class T>
HWY_INLINE int64_t pad(T* row, int64_t seen, T fill) {
  const int64_t last = (seen - 1) / width<T> * width<T>;
  const auto is_seen = hn::FirstN(d<T>, seen - last);
  hn::StoreU(hn::IfThenElse(is_seen, hn::LoadU(d<T>, row + last), hn::Set(d<T>, fill)), d<T>, row + last);
  return last + width<T>;
}

// Stores `value(j)` at each vector of a row up to `end`, and zeros from there to `keys`.
template <class T>
HWY_INLINE void finish_row(T* row, int64_t end, int64_t keys, const auto& value) {
  for (int64_t j = 0; j < keys; j += width<T>) hn::StoreU(j < end ? value(j) : hn::Zero(d<T>), d<T>, row + j);
}

template <class T>
HWY_FLATTEN void weigh(const Scores<T>& given, T* log_totals) {
  constexpr T nothing = -std::numeric_limits<T>::infinity();
  const Scores<T> scores = given;
  for (int64_t top = 0; top < scores.rows; top += rows_together) {
    const int64_t count = std::min(rows_together, scores.rows - top);
    const auto row = [&](int64_t i) { return scores.first + (top + i) * scores.stride; };
    std::array<int64_t, rows_together> ends;
    std::array<T, rows_together> peaks, totals;
    for (int64_t i = 0; i < count; ++i) {
      ends[i] = pad(row(i), scores.seen(top + i), nothing);
      auto peak = hn::Set(d<T>, nothing);  // It may miss a NaN, which then reaches the sum.
      for (int64_t j = 0; j < ends[i]; j += width<T>) peak = hn::Max(peak, hn::LoadU(d<T>, row(i) + j));
      peaks[i] = hn::ReduceMax(d<T>, peak);
    }
    for (int64_t i = 0; i < count; ++i) {
      const auto shift = hn::Set(d<T>, peaks[i] == nothing ? 0 : peaks[i]);
      auto total = hn::Zero(d<T>);
      for (T *at = row(i), *end = at + ends[i]; at != end; at += width<T>) {
        const auto weight = exp_of_distance(hn::LoadU(d<T>, at) - shift);
        hn::StoreU(weight, d<T>, at);
        total += weight;
      }
      totals[i] = hn::ReduceSum(d<T>, total);
    }
    for (int64_t i = 0; i < count; ++i) {
      const auto scale = hn::Set(d<T>, totals[i] == 0 ? 0 : 1 / totals[i]);
      finish_row(row(i), ends[i], scores.keys, [&](int64_t j) HWY_ATTR { return hn::LoadU(d<T>, row(i) + j) * scale; });
    }
    for (int64_t i = 0; log_totals && i < count; ++i) log_totals[top + i] = peaks[i] + std::log(totals[i]);
  }
}

template <class T>
HWY_FLATTEN void pull_back(const Scores<T>& given, T* gradients) {
  const Scores<T> weights = given;
  for (int64_t top = 0; top < weights.rows; top += rows_together) {
    const int64_t count = std::min(rows_together, weights.rows - top);
    const auto start = [&](int64_t i) { return (top + i) * weights.stride; };
    const auto load = [&](const T* rows, int64_t i, int64_t j)
                          HWY_ATTR { return hn::LoadU(d<T>, rows + start(i) + j); };
    std::array<int64_t, rows_together> ends;
    std::array<T, rows_together> means;
    for (int64_t i = 0; i < count; ++i) {
      ends[i] = pad(gradients + start(i), weights.seen(top + i), T{0});
      auto mean = hn::Zero(d<T>);
      for (int64_t j = 0; j < ends[i]; j += width<T>)
        mean = hn::MulAdd(load(weights.first, i, j), load(gradients, i, j), mean);
      means[i] = hn::ReduceSum(d<T>, mean);
    }
    for (int64_t i = 0; i < count; ++i) {
      const auto mean = hn::Set(d<T>, means[i]);
      finish_row(gradients + start(i), ends[i], weights.keys,
                 [&](int64_t j) HWY_ATTR { return load(weights.first, i, j) * (load(gradients, i, j) - mean); });
    }
  }
}

template <class T>
HWY_FLATTEN void drop(const T* from, T* to, const float* numbers, int64_t count, float probability, T boost) {
  for_each_vector(d<T>, 0, count, [=](auto lanes) HWY_ATTR {
    const auto is_dropped = lanes.load(numbers) < hn::Set(d<T>, probability);
    lanes.store(lanes.load(from) * hn::IfThenZeroElse(is_dropped, hn::Set(d<T>, boost)), to);
  });
}

}  // namespace

std::tuple<AttentionLoops<float>, AttentionLoops<double>> find_attention_loops() {
  return {{weigh<float>, pull_back<float>, drop<float>}, {weigh<double>, pull_back<double>, drop<double>}};
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_attention_loops);

template <class T>
AttentionLoops<T> attention_loops() {
  return std::get<AttentionLoops<T>>(HWY_DYNAMIC_DISPATCH(find_attention_loops)());
}
template AttentionLoops<float> attention_loops();
template AttentionLoops<double> attention_loops();

}  // namespace reel::cpu
#endif
