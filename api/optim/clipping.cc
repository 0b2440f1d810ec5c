#include "reel/optim/clipping.h"

#include <cmath>
#include <string_view>

#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/conversion.h"
#include "reel/ops/creation.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/reduction.h"

namespace reel::optim {
namespace {

void require_limit(std::string_view caller, double limit) {
  if (std::isnan(limit) || limit < 0) fail("{}: the limit is {}, but must be at least 0", caller, limit);
}

}  // namespace

Tensor global_norm(const Gradients& gradients) {
  Tensor total;
  for (const Tensor& gradient : gradients) {
    if (!gradient.defined()) continue;
    Tensor part = sum(square(in_compute_dtype(gradient)));
    total = total.defined() ? std::move(total) + std::move(part) : std::move(part);
  }
  return total.defined() ? sqrt(std::move(total)) : zeros({});
}

Gradients clip_grad_norm(Gradients gradients, double max_norm) {
  require_limit("clip_grad_norm", max_norm);
  const Tensor factor = minimum(max_norm / (global_norm(gradients) + 1e-6), 1);
  for (Tensor& gradient : gradients) {
    if (!gradient.defined()) continue;
    const DType dtype = gradient.dtype();
    gradient = in_compute_dtype(gradient);  // The factor may be below the range of f16.
    gradient = (std::move(gradient) * factor).astype(dtype);
  }
  return gradients;
}

Gradients clip_grad_value(Gradients gradients, double limit) {
  require_limit("clip_grad_value", limit);
  for (Tensor& gradient : gradients) {
    if (gradient.defined()) gradient = clip(std::move(gradient), -limit, limit);
  }
  return gradients;
}

GradientTransform clip_grad_norm(double max_norm) {
  require_limit("clip_grad_norm", max_norm);
  return [=](Gradients gradients) { return clip_grad_norm(std::move(gradients), max_norm); };
}

GradientTransform clip_grad_value(double limit) {
  require_limit("clip_grad_value", limit);
  return [=](Gradients gradients) { return clip_grad_value(std::move(gradients), limit); };
}

}  // namespace reel::optim
