#include "reel/device/cpu/simd/targets.h"

#include <hwy/targets.h>

#include "reel/core/fail.h"

namespace reel::cpu {

std::string instruction_sets() {
  std::string names;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    names += message("{} ", target == HWY_AVX3 ? "AVX-512" : hwy::TargetName(target));
  }
  return message("{}(Highway {}.{}.{})", names, HWY_MAJOR, HWY_MINOR, HWY_PATCH);
}

}  // namespace reel::cpu
