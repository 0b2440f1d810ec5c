#include "reel/device/cpu/simd/attention_loops.h"

#include <cmath>
#include <limits>

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/attention_loops.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/real_functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

constexpr float nothing = -std::numeric_limits<float>::infinity();

HWY_FLATTEN float weigh(float* scores, int64_t count) {
  const hn::ScalableTag<float> d;
  auto peaks = hn::Set(d, nothing);  // It may miss a NaN, which then reaches the sum.
  for_each_vector(d, 0, count, [&](auto lanes) HWY_ATTR { peaks = hn::Max(peaks, lanes.load(scores, nothing)); });
  const float peak = hn::ReduceMax(d, peaks);
  const auto shift = hn::Set(d, peak == nothing ? 0 : peak);
  auto totals = hn::Zero(d);
  for_each_vector(d, 0, count, [&](auto lanes) HWY_ATTR {
    const auto weight = exp_of_distance(lanes.load(scores, nothing) - shift);
    lanes.store(weight, scores);
    totals = totals + weight;
  });
  const float total = hn::ReduceSum(d, totals);
  const auto scale = hn::Set(d, total == 0 ? 0 : 1 / total);
  for_each_vector(d, 0, count, [&](auto lanes) HWY_ATTR { lanes.store(lanes.load(scores) * scale, scores); });
  return peak + std::log(total);
}

HWY_FLATTEN void pull_back(const float* weights, float* gradients, int64_t count) {
  const hn::ScalableTag<float> d;
  auto mean = hn::Zero(d);
  for_each_vector(d, 0, count,
                  [&](auto lanes) HWY_ATTR { mean = hn::MulAdd(lanes.load(weights), lanes.load(gradients), mean); });
  mean = hn::SumOfLanes(d, mean);
  for_each_vector(d, 0, count, [&](auto lanes) HWY_ATTR {
    lanes.store(lanes.load(weights) * (lanes.load(gradients) - mean), gradients);
  });
}

}  // namespace

AttentionLoops find_attention_loops() { return {weigh, pull_back}; }

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_attention_loops);
AttentionLoops attention_loops() { return HWY_DYNAMIC_DISPATCH(find_attention_loops)(); }

}  // namespace reel::cpu
#endif
