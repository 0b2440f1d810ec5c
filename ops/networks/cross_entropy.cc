// The cross-entropy of logits and class labels. Its kernels never store the probabilities.
// ops/internal/primitives.h lists the inputs.

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/gather.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/softmax.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

// The spec of the losses. The logits are input `first`, and the labels follow them.
TensorSpec infer_losses(const Call& call, size_t first) {
  const TensorSpec &logits = call[first].spec(), &labels = call[first + 1].spec();
  require_floating(call.op.name, logits);
  if (logits.ndim() != 2 || labels.shape != Shape{logits.shape[0]} || labels.dtype != DType::i64) {
    fail("{}: {} and {} are not logits [examples, classes] and i64 labels [examples]", call.op.name, logits, labels);
  }
  return call.result(labels.shape, compute_dtype(logits.dtype));
}

Specs infer_backward(const Call& call) {
  const TensorSpec losses = infer_losses(call, 1);
  require_shape(call.op.name, "gradient", call[0].spec(), losses.shape);
  require_same_dtype(call.op.name, call[0].spec(), losses);
  return {call.result(call[1].shape(), call[1].dtype())};
}

Tensors decompose_forward(const Call& call) {
  const Tensor log_probabilities = log_softmax(in_compute_dtype(call[0]), 1);
  const Tensor labels = expand_dims(call[1], 1);
  return {-squeeze(dispatch_one(prim::gather, {&log_probabilities, &labels}, GatherAttrs{1, /*labels=*/true}), 1)};
}

Tensors decompose_backward(const Call& call) {
  const Tensor &grad = call[0], &logits = call[1];
  const Tensor log_probabilities = log_softmax(logits.astype(grad.dtype()), 1);
  const Tensor at_labels = expand_dims(-grad, 1) * one_hot(call[2], logits.shape()[1], grad.dtype());
  const Tensor result = dispatch_one(prim::log_softmax_backward, {&at_labels, &log_probabilities}, AxisAttrs{1});
  return {result.astype(logits.dtype())};
}

}  // namespace

constinit const Op prim::cross_entropy{
    .name = "cross_entropy",
    .arity = 2,
    .infer = [](const Call& call) -> Specs { return {infer_losses(call, 0)}; },
    .checks_values = true,
    .keep = keep::inputs,
    .vjp = {[](Vjp& v) { return dispatch_one(prim::cross_entropy_backward, {&v.grad(), &v.input(0), &v.input(1)}); }},
    .decompose = decompose_forward,
    .batch = batching::over_first_axis,
};

constinit const Op prim::cross_entropy_backward{
    .name = "cross_entropy_backward",
    .arity = 3,
    .infer = infer_backward,
    .checks_values = true,
    .decompose = decompose_backward,
    .batch = batching::over_first_axis,
};

}  // namespace reel
