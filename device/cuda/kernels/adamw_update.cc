// The fused AdamW step.

#include "reel/core/fail.h"
#include "reel/device/cuda/jit/loop.h"
#include "reel/device/cuda/kernels.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cuda {
namespace {

Kernel prepare_adamw_update(Gpu& gpu, KernelRequest& request) {
  const auto attrs = request.attrs.as<AdamWAttrs>();
  Loop loop(request.op.name, request.outputs[0].shape, request.outputs[0].axis_order());
  const std::array inputs{"weight", "first", "second", "grad", "decay", "step_size", "variance_scale"};
  for (size_t i = 0; i < inputs.size(); ++i) loop.read(inputs[i], input(i), request.inputs[i]);
  for (size_t i = 0; i < 3; ++i) loop.write(message("new_{}", inputs[i]), output(i), request.outputs[i]);
  const std::array numbers{loop.number(attrs.beta1), loop.number(attrs.beta2), loop.number(1 - attrs.beta1),
                           loop.number(1 - attrs.beta2), loop.number(attrs.eps)};
  return loop.map(
      gpu, message(R"(
    using T = {};
    new_first = T({}) * first + T({}) * grad;
    new_second = T({}) * second + T({}) * grad * grad;
    new_weight = weight * T(decay) - T(step_size) * (new_first / (formula::sqrt(new_second) * T(variance_scale) + T({})));)",
                   wide_name(request.inputs[0].dtype), numbers[0], numbers[2], numbers[1], numbers[3], numbers[4]));
}

}  // namespace

extern constinit const KernelTable adamw_kernels = {
    {&prim::adamw_update, prepare_adamw_update},
};

}  // namespace reel::cuda
