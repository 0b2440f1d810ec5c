// The fused step of AdamW, which optim::AdamW runs for each parameter. ops/internal/primitives.h lists its inputs.

#include <cmath>

#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/real_functions.h"

namespace reel {
namespace {

Specs infer(const Call& call) {
  if (call[1].dtype() != compute_dtype(call[0].dtype()) || call[2].dtype() != call[1].dtype()) {
    fail("{}: a parameter is {}, but its moments are {}; after converting a model, make a new optimizer", call.op.name,
         call[0].spec(), call[1].spec());
  }
  Specs specs;
  for (size_t i = 0; i < 3; ++i) specs.push_back(call.result(call[i].shape(), call[i].dtype()));
  return specs;
}

Tensors decompose(const Call& call) {
  const auto [beta1, beta2, eps] = call.attrs.as<AdamWAttrs>();
  const Tensor &parameter = call[0], &decay = call[4], &step_size = call[5], &variance_scale = call[6];
  const DType dtype = call[1].dtype();
  const Tensor gradient = call[3].astype(dtype);
  const Tensor first = beta1 * call[1] + (1 - beta1) * gradient;
  const Tensor second = beta2 * call[2] + (1 - beta2) * square(gradient);
  const Tensor updated = parameter.astype(dtype) * decay - step_size * first / (sqrt(second) * variance_scale + eps);
  return {updated.astype(parameter.dtype()), first.astype(dtype), second.astype(dtype)};
}

void check_adamw_update(const Call& call) {
  require_floating(call.op.name, call[0].spec());
  for (const size_t i : {1, 2}) require_input(call, i, call.result(call[0].shape(), compute_dtype(call[0].dtype())));
  require_input(call, 3, call[0].spec());
  for (const size_t i : {4, 5, 6}) require_input(call, i, call.result({}, DType::f64));
  const auto [beta1, beta2, eps] = call.attrs.as<AdamWAttrs>();
  const bool in_range = beta1 >= 0 && beta1 < 1 && beta2 >= 0 && beta2 < 1 && eps >= 0 && std::isfinite(eps);
  if (!in_range) fail("{}: the betas {} and {}, or the eps {}, are out of range", call.op.name, beta1, beta2, eps);
}

}  // namespace

constinit const Op prim::adamw_update{
    .name = "adamw_update",
    .arity = 7,
    .attributes = layout_of<AdamWAttrs>(),
    .check = check_adamw_update,
    .infer = infer,
    .elementwise = true,
    .decompose = decompose,
};

}  // namespace reel
