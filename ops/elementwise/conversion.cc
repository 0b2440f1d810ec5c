// Conversion between dtypes, and between devices.

#include "reel/core/dispatch.h"
#include "reel/core/tensor_memory.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/rules.h"

namespace reel {

constinit const Op prim::astype{
    .name = "astype",
    .arity = 1,
    .attributes = layout_of<DTypeAttr>(),
    .infer = [](const Call& call) -> Specs { return {call.result(call[0].shape(), call.attrs.as<DTypeAttr>())}; },
    .vjp = {[](Vjp& v) { return v.grad().astype(v.spec(0).dtype); }},
    .jvp = tangents::linear,
    .batch = batching::over_leading_axes,
};

Tensor Tensor::astype(DType dtype) const {
  return dtype == this->dtype() ? *this : dispatch_one(prim::astype, {this}, DTypeAttr(dtype));
}

constinit const Op transfer_op{
    .name = "to",
    .infer = [](const Call& call) -> Specs {
      return {TensorSpec::row_major("to", call[0].shape(), call[0].dtype(), call.attrs.as<DeviceAttr>())};
    },
    .vjp = {[](Vjp& v) { return v.grad().to(v.spec(0).device); }},
    .decompose = [](const Call& call) -> Tensors {
      require_values("to", call[0]);
      return {placed_on(call[0], call.attrs.as<DeviceAttr>())};
    },
    .jvp = tangents::linear,
    .batch = batching::over_leading_axes,
};

Tensor Tensor::to(Device device) const {
  return device == this->device() ? *this : dispatch_one(transfer_op, {this}, DeviceAttr(device));
}

}  // namespace reel
