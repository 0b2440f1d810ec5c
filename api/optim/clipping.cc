#include "reel/optim/clipping.h"

#include <algorithm>
#include <cmath>
#include <string_view>

#include "reel/core/backend.h"
#include "reel/core/fail.h"
#include "reel/core/inspection.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/control_flow.h"
#include "reel/graph/replay.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/reduction.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"
#include "reel/optim/gradient_lists.h"
#include "reel/optim/replicas.h"

namespace reel::optim {
namespace {

void require_limit(std::string_view caller, double limit) {
  if (std::isnan(limit) || limit < 0) fail("{}: the limit is {}, but must be at least 0", caller, limit);
}

// Whether a branch on the tensor would make the host wait for the device.
bool is_awaited(const Tensor& x) { return backend_for(x.device()).is_asynchronous() && !graph::is_tracing(); }

Tensor as_divisor(const Tensor& magnitude) {
  return where(logical_and(magnitude > 0, isfinite(magnitude)), magnitude, 1);
}

// The norm in f64. Each gradient is divided by its largest magnitude first, so that no square overflows or underflows.
Tensor rescaled_norm(const Gradients& gradients) {
  std::vector<Tensor> scales, sums;
  for (const Tensor& gradient : gradients) {
    const Tensor largest = in_compute_dtype(max(abs(stop_gradient(gradient)))), scale = as_divisor(largest);
    scales.push_back(where(largest > 0, scale, 0).astype(DType::f64));
    sums.push_back(sum(square(in_compute_dtype(gradient) / scale)).astype(DType::f64));
  }
  const Tensor all_scales = stack(scales), common = as_divisor(max(all_scales));
  return common * sqrt(sum(square(all_scales / common) * stack(sums)));
}

// The norm in f64. The plain sum of squares takes fewer passes than rescaled_norm, and is nearly always accurate.
Tensor own_norm(Gradients gradients) {
  const auto first = std::ranges::find_if(gradients, &Tensor::defined);
  const Device device = first == gradients.end() ? default_device() : first->device();
  std::erase_if(gradients, [](const Tensor& gradient) { return !gradient.defined() || gradient.size() == 0; });
  if (gradients.empty()) return zeros({}, DType::f64, device);
  if (is_awaited(gradients[0])) return rescaled_norm(gradients);
  Tensor total;
  {
    const inspection::Unchecked unchecked;
    for (const Tensor& gradient : gradients) total = add_defined(total, sum(square(in_compute_dtype(gradient))));
  }
  // If the total is above 1e-25, the squares that underflowed in f32 are negligible.
  return cond(
      logical_and(total > 1e-25, isfinite(total)), [&] { return sqrt(total.astype(DType::f64)); },
      [&] { return rescaled_norm(gradients); });
}

// The norm in f64, over all ranks if the gradients are shards.
Tensor wide_norm(const Gradients& gradients) {
  const Replicas* replicas = ShardedGradients::replicas();
  return replicas ? rescaled_norm({replicas->stacked(own_norm(gradients))}) : own_norm(gradients);
}

}  // namespace

Tensor global_norm(const Gradients& gradients) {
  const auto is_f64 = [](const Tensor& gradient) { return gradient.defined() && gradient.dtype() == DType::f64; };
  return wide_norm(gradients).astype(std::ranges::any_of(gradients, is_f64) ? DType::f64 : DType::f32);
}

Gradients clip_grad_norm(Gradients gradients, double max_norm) {
  require_limit("clip_grad_norm", max_norm);
  // PyTorch adds 1e-6 to the norm. The margin here is smaller where 1e-6 would outweigh `max_norm`.
  const Tensor norm = wide_norm(gradients) + std::clamp(max_norm * 1e-5, 1e-305, 1e-6);
  const Tensor factor = minimum(max_norm / norm, 1);
  // A factor below the range of f32 is applied in two parts.
  const Tensor first = maximum(factor, 0x1p-100), second = factor / first;
  const bool first_is_all = !is_placeholder(second) && !is_awaited(second) && second.item<double>() == 1;
  change_each(gradients, [&](Tensor gradient) {
    const DType dtype = gradient.dtype(), wide = compute_dtype(dtype);
    gradient = in_compute_dtype(gradient);
    gradient = std::move(gradient) * first.astype(wide);
    return (first_is_all ? std::move(gradient) : std::move(gradient) * second.astype(wide)).astype(dtype);
  });
  return gradients;
}

Gradients clip_grad_value(Gradients gradients, double limit) {
  require_limit("clip_grad_value", limit);
  change_each(gradients, [&](Tensor gradient) { return clip(std::move(gradient), -limit, limit); });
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
