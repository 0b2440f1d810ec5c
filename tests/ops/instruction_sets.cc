#include "tests/ops/instruction_sets.h"

#include <hwy/targets.h>

#include <catch2/catch_test_macros.hpp>
#include <cstdint>

#include "reel/core/default_device.h"
#include "reel/device/cpu/threads.h"

namespace reel::testing {
namespace {

class ForcedTarget {
 public:
  explicit ForcedTarget(int64_t target) { force(target); }
  ForcedTarget(const ForcedTarget&) = delete;
  ForcedTarget& operator=(const ForcedTarget&) = delete;
  ~ForcedTarget() { force(0); }

 private:
  static void force(int64_t target) {
    hwy::SetSupportedTargetsForTest(target);
    set_thread_count(thread_count());  // Makes the engine prepare its kernels afresh.
  }
};

}  // namespace

void for_each_instruction_set(const std::function<void()>& check) {
  if (default_device() != Device::cpu()) return check();
  const int64_t supported = hwy::SupportedTargets();
  for (const int64_t target : {HWY_AVX3, HWY_AVX2, HWY_SSE2}) {
    if ((supported & target) == 0) continue;
    INFO("instruction set " << hwy::TargetName(target));
    const ForcedTarget forced(target);
    check();
  }
}

void without_machine_code(const std::function<void()>& check) {
  const ForcedTarget forced(HWY_SSE2);
  check();
}

}  // namespace reel::testing
