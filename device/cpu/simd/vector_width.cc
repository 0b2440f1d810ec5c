#include "reel/device/cpu/simd/vector_width.h"

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/vector_width.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

namespace reel::cpu::HWY_NAMESPACE {

size_t find_widest_vector() { return HWY_MAX_BYTES; }

}  // namespace reel::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_widest_vector);
size_t widest_vector() { return HWY_DYNAMIC_DISPATCH(find_widest_vector)(); }

}  // namespace reel::cpu
#endif
