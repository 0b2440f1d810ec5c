#include "reel/device/cpu/simd/adamw_loop.h"

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/adamw_loop.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

template <class T>
HWY_FLATTEN void update(const Buffers& buffers, const AdamWAttrs& attrs, int64_t begin, int64_t end) {
  const hn::ScalableTag<T> d;
  const auto constant = [&](double value) HWY_ATTR { return hn::Set(d, static_cast<T>(value)); };
  const auto beta1 = constant(attrs.beta1), rest1 = constant(1 - attrs.beta1);
  const auto beta2 = constant(attrs.beta2), rest2 = constant(1 - attrs.beta2);
  const auto eps = constant(attrs.eps);
  const auto decay = constant(*buffers.input<double>(4));
  const auto step_size = constant(*buffers.input<double>(5));
  const auto variance_scale = constant(*buffers.input<double>(6));
  const T *parameter = buffers.input<T>(0), *first = buffers.input<T>(1), *second = buffers.input<T>(2);
  const T* gradient = buffers.input<T>(3);
  T *new_parameter = buffers.output<T>(0), *new_first = buffers.output<T>(1), *new_second = buffers.output<T>(2);

  for_each_vector(d, begin, end, [&](auto lanes) HWY_ATTR {
    // The hardware prefetcher falls behind on four arrays at once.
    constexpr int64_t ahead = 1024 / sizeof(T);
    HWY_UNROLL(4)
    for (const T* array : {parameter, first, second, gradient}) __builtin_prefetch(array + lanes.start + ahead);
    // Every load comes before any store, since an output may lie over an input.
    const auto p = lanes.load(parameter);
    const auto g = lanes.load(gradient);
    const auto m = hn::MulAdd(beta1, lanes.load(first), rest1 * g);
    const auto v = hn::MulAdd(beta2, lanes.load(second), rest2 * g * g);
    lanes.store(hn::NegMulAdd(step_size, m / hn::MulAdd(hn::Sqrt(v), variance_scale, eps), p * decay), new_parameter);
    lanes.store(m, new_first);
    lanes.store(v, new_second);
  });
}

}  // namespace

AdamWLoop find_adamw_loop(DType dtype) { return dtype == DType::f64 ? update<double> : update<float>; }

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_adamw_loop);
AdamWLoop adamw_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_adamw_loop)(dtype); }

}  // namespace reel::cpu
#endif
