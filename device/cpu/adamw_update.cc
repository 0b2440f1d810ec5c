// The fused AdamW step.

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/adamw_loop.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

Kernel prepare_adamw_update(KernelRequest& request) {
  for (TensorSpec& input : request.inputs) input.lay_out_row_major();
  const TensorSpec& parameter = request.inputs[0];
  auto run = [size = parameter.size(), attrs = request.attrs.as<AdamWAttrs>(),
              loop = adamw_loop(parameter.dtype)](const Buffers& buffers) {
    parallel_for(size, element_grain / 4, [&](int64_t begin, int64_t end) { loop(buffers, attrs, begin, end); });
  };
  return {.run = run, .implementation = "Highway"};
}

}  // namespace

extern constinit const KernelTable adamw_kernels = {
    {&prim::adamw_update, prepare_adamw_update},
};

}  // namespace reel::cpu
