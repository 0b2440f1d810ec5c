#include "reel/device/cpu/simd/filter_loops.h"

#include <algorithm>
#include <tuple>

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/filter_loops.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

template <class T>
HWY_FLATTEN void apply(const T* x, std::span<const int64_t> offsets, const T* weights, T bias, T* y, int64_t count) {
  for (int64_t start = 0; start < count; start += 4 * lanes<T>) {
    Vector<T> sums[4];
    for_each_place<1, 4>([&](int, int j) HWY_ATTR { sums[j] = hn::Set(d<T>, bias); });
    for (size_t tap = 0; tap < offsets.size(); ++tap) {
      const T* shifted = x + start + offsets[tap];
      for_each_place<1, 4>([&](int, int j) HWY_ATTR {
        sums[j] = hn::MulAdd(hn::Set(d<T>, weights[tap]), hn::LoadU(d<T>, shifted + j * lanes<T>), sums[j]);
      });
    }
    for_each_place<1, 4>([&](int, int j) HWY_ATTR {
      const int64_t at = start + j * lanes<T>;
      if (at + lanes<T> <= count) {
        hn::StoreU(sums[j], d<T>, y + at);
      } else if (at < count) {
        hn::StoreN(sums[j], d<T>, y + at, count - at);
      }
    });
  }
}

// Four taps share each load of `y`. Taps past the last one repeat it.
template <class T>
HWY_FLATTEN void correlate(const T* x, std::span<const int64_t> offsets, const T* y, int64_t count, double* sums) {
  for (int64_t start = 0; start < count; start += longest_chain * lanes<T>) {
    for (size_t tap = 0; tap < offsets.size(); tap += 4) {
      const T* shifted[4];
      Vector<T> totals[4];
      for_each_place<1, 4>([&](int, int j) HWY_ATTR {
        shifted[j] = x + offsets[std::min(tap + j, offsets.size() - 1)];
        totals[j] = hn::Zero(d<T>);
      });
      for_each_vector(d<T>, start, std::min(start + longest_chain * lanes<T>, count), [&](auto part) HWY_ATTR {
        for_each_place<1, 4>([&](int, int j)
                                 HWY_ATTR { totals[j] = hn::MulAdd(part.load(y), part.load(shifted[j]), totals[j]); });
      });
      for_each_place<1, 4>([&](int, int j) HWY_ATTR {
        if (tap + j < offsets.size()) sums[tap + j] += hn::ReduceSum(d<T>, totals[j]);
      });
    }
  }
}

}  // namespace

std::tuple<FilterLoops<float>, FilterLoops<double>> find_filter_loops() {
  return {{apply<float>, correlate<float>}, {apply<double>, correlate<double>}};
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_filter_loops);

template <class T>
FilterLoops<T> filter_loops() {
  return std::get<FilterLoops<T>>(HWY_DYNAMIC_DISPATCH(find_filter_loops)());
}
template FilterLoops<float> filter_loops();
template FilterLoops<double> filter_loops();

}  // namespace reel::cpu
#endif
