#include "reel/device/cpu/simd/philox.h"

#include <algorithm>
#include <limits>

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/philox.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

using Words = hn::ScalableTag<uint32_t>;

// Generates one block for each lane. The counter's third and fourth words are 0.
HWY_INLINE void generate_blocks(uint64_t key, uint64_t first_block, uint32_t* words) {
  const Words d;
  const auto multiplier0 = hn::Set(d, 0xD2511F53), multiplier1 = hn::Set(d, 0xCD9E8D57);
  const auto low = hn::Set(d, static_cast<uint32_t>(first_block));
  auto c0 = low + hn::Iota(d, 0);
  auto c1 = hn::Set(d, static_cast<uint32_t>(first_block >> 32)) + hn::IfThenElseZero(c0 < low, hn::Set(d, 1));
  auto c2 = hn::Zero(d), c3 = hn::Zero(d);
  auto key0 = static_cast<uint32_t>(key), key1 = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
    const auto next0 = hn::Xor3(hn::MulHigh(c2, multiplier1), c1, hn::Set(d, key0));
    const auto next2 = hn::Xor3(hn::MulHigh(c0, multiplier0), c3, hn::Set(d, key1));
    c1 = c2 * multiplier1;
    c3 = c0 * multiplier0;
    c0 = next0;
    c2 = next2;
  }
  hn::StoreInterleaved4(c0, c1, c2, c3, d, words);
}

template <class T>
HWY_FLATTEN void uniform(uint64_t key, uint64_t first_block, void* output, int64_t count) {
  constexpr int digits = std::numeric_limits<T>::digits;
  const hn::ScalableTag<T> d;
  const hn::RebindToUnsigned<decltype(d)> bits;
  const auto unit = hn::Set(d, T{1} / static_cast<T>(uint64_t{1} << digits));
  const auto batch = static_cast<int64_t>(4 * hn::Lanes(d));
  HWY_ALIGN uint32_t words[4 * hn::MaxLanes(Words())];
  for (int64_t done = 0; done < count; done += batch, first_block += hn::Lanes(Words())) {
    generate_blocks(key, first_block, words);
    for_each_vector(d, 0, std::min(batch, count - done), [&](auto lanes) HWY_ATTR {
      const auto random = hn::BitCast(bits, hn::Load(Words(), words + lanes.start * (sizeof(T) / 4)));
      const auto whole = hn::BitCast(hn::RebindToSigned<decltype(d)>(), hn::ShiftRight<8 * sizeof(T) - digits>(random));
      lanes.store(hn::ConvertTo(d, whole) * unit, static_cast<T*>(output) + done);
    });
  }
}

}  // namespace

UniformLoop find_uniform_loop(DType dtype) { return dtype == DType::f64 ? uniform<double> : uniform<float>; }

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_uniform_loop);
UniformLoop uniform_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_uniform_loop)(dtype); }

}  // namespace reel::cpu
#endif
