#include "reel/nn/loss.h"

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/autocasting.h"
#include "reel/ops/checks.h"
#include "reel/ops/manipulation.h"
#include "reel/ops/primitives.h"
#include "reel/ops/reduction.h"
#include "reel/ops/softmax.h"
#include "reel/ops/view.h"

namespace reel::nn {
namespace {

Tensor reduce(const Tensor& losses, Reduction reduction) {
  return reduction == Reduction::mean ? mean(losses) : reduction == Reduction::sum ? sum(losses) : losses;
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const LossOptions& options) {
  require_floating("cross_entropy", logits.spec());
  if (logits.ndim() == 0) fail("cross_entropy: the logits, {}, have no axis of classes", logits.spec());
  const int64_t axis = logits.ndim() == 1 ? 0 : 1;
  if (is_floating(target.dtype()) && target.shape() == logits.shape()) {
    return reduce(-sum(log_softmax(logits, axis) * target, axis), options.reduction);
  }

  Shape label_shape = logits.shape();
  label_shape.erase(label_shape.begin() + axis);
  if (!is_integer(target.dtype()) || target.shape() != label_shape) {
    fail(
        "cross_entropy: for the logits {}, the target must be integer labels of shape {} or probabilities of shape {}, "
        "not {}",
        logits.spec(), label_shape, logits.shape(), target.spec());
  }
  const Tensor rows = reshape(moveaxis(logits, axis, -1), {target.size(), logits.shape()[axis]});
  const Tensor labels = reshape(target.astype(DType::i64), {target.size()});
  const Tensor losses = reshape(dispatch_one(prim::cross_entropy, {&rows, &labels}), label_shape);
  return reduce(losses, options.reduction).astype(Autocast::dtype() ? losses.dtype() : logits.dtype());
}

Tensor mse_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options) {
  require_floating("mse_loss", prediction.spec());
  require_shape("mse_loss", "target", target.spec(), prediction.shape());
  return reduce(square(autocast::widened(prediction) - target), options.reduction);
}

}  // namespace reel::nn
