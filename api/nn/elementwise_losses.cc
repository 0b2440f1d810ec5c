// The losses that compare each element of a prediction with that of a target.

#include <cmath>
#include <tuple>

#include "reel/autograd/custom_gradient.h"
#include "reel/core/fail.h"
#include "reel/core/inspection.h"
#include "reel/core/interceptor.h"
#include "reel/nn/loss_terms.h"
#include "reel/ops/activation.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/index_tensors.h"
#include "reel/ops/real_functions.h"

namespace reel::nn {
namespace {

// A prediction `x` and its target `y`, in the dtype that the loss is computed in.
struct Pair {
  Pair(std::string_view name, const Tensor& prediction, const Tensor& target)
      : caller(name), dtype(promote_types(prediction.dtype(), target.dtype())) {
    require_floating(caller, prediction.spec());
    require_shape(caller, "target", target.spec(), prediction.shape());
    x = prediction.astype(compute_dtype(dtype));
    y = target.astype(compute_dtype(dtype));
  }

  Tensor weighted(const Tensor& terms, std::string_view role, const Tensor& weight) const {
    if (!weight.defined()) return terms;
    if (!broadcasts_to(weight.shape(), x.shape())) {
      fail("{}: the {} is {}, but must broadcast to {}", caller, role, weight.spec(), x.shape());
    }
    return terms * weight.astype(x.dtype());
  }

  Tensor finish(const Tensor& losses, Reduction reduction) const { return rounded(reduce(losses, reduction), dtype); }

  std::string_view caller;
  DType dtype;
  Tensor x, y;
};

// Only the clipped difference is squared, so that a huge one overflows neither the loss nor its gradient.
Tensor smooth_distance(const Tensor& difference, double width) {
  if (width == 0) return abs(difference);
  return where(abs(difference) < width, square(clip(difference, -width, width)) / (2 * width),
               abs(difference) - width / 2);
}

Tensor is_no_probability(const Tensor& x) { return logical_or(x < 0, x > 1); }

void require_probabilities(std::string_view role, const Tensor& x) {
  if (!is_on_host(x)) return;
  const Interceptor::Bypass bypass;
  if (!any(is_no_probability(x)).item<bool>()) return;
  fail(
      "binary_cross_entropy: the {} holds {}, but must be from 0 to 1; for logits use binary_cross_entropy_with_logits",
      role, x[is_no_probability(x)][0].item<double>());
}

// The limits are PyTorch's. The logarithm's own derivative would overflow near 0, and vanish where it is limited.
Tensor limited_cross_entropy(const Tensor& probabilities, const Tensor& target) {
  static constexpr auto log_true = [](const Tensor& x) {
    const inspection::Unchecked unchecked;
    return maximum(log(x), -100);
  };
  static constexpr auto log_false = [](const Tensor& x) {
    const inspection::Unchecked unchecked;
    return maximum(log1p(-x), -100);
  };
  const auto value = [](const Tensor& x, const Tensor& y) {
    return where(is_no_probability(y), NAN, (y - 1) * log_false(x) - y * log_true(x));
  };
  const auto gradients = [](const Tensor& x, const Tensor& y, const Tensor& /*losses*/, const Tensor& grad) {
    return std::tuple{grad * (x - y) / maximum(x * (1 - x), 1e-12), grad * (log_false(x) - log_true(x))};
  };
  return custom_gradient(value, gradients)(probabilities, target);
}

}  // namespace

Tensor mse_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options) {
  const Pair p("mse_loss", prediction, target);
  return p.finish(square(p.x - p.y), options.reduction);
}

Tensor l1_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options) {
  const Pair p("l1_loss", prediction, target);
  return p.finish(abs(p.x - p.y), options.reduction);
}

Tensor smooth_l1_loss(const Tensor& prediction, const Tensor& target, const SmoothL1LossOptions& options) {
  if (!std::isfinite(options.beta) || options.beta < 0) {
    fail("smooth_l1_loss: beta is {}, but must be finite and at least 0", options.beta);
  }
  const Pair p("smooth_l1_loss", prediction, target);
  return p.finish(smooth_distance(p.x - p.y, options.beta), options.reduction);
}

Tensor huber_loss(const Tensor& prediction, const Tensor& target, const HuberLossOptions& options) {
  if (!std::isfinite(options.delta) || options.delta <= 0) {
    fail("huber_loss: delta is {}, but must be finite and above 0", options.delta);
  }
  const Pair p("huber_loss", prediction, target);
  return p.finish(smooth_distance(p.x - p.y, options.delta) * options.delta, options.reduction);
}

Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target,
                            const BinaryCrossEntropyOptions& options) {
  const Pair p("binary_cross_entropy", probabilities, target);
  require_probabilities("input", p.x);
  require_probabilities("target", p.y);
  return p.finish(p.weighted(limited_cross_entropy(p.x, p.y), "weight", options.weight), options.reduction);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyWithLogitsOptions& options) {
  const Pair p("binary_cross_entropy_with_logits", logits, target);
  const auto term = [&](const Tensor& share, const Tensor& loss) {
    return weighted_log(p.weighted(share, "weight", options.weight), loss);
  };
  const Tensor if_true = term(p.weighted(p.y, "pos_weight", options.pos_weight), softplus(-p.x));
  return p.finish(if_true + term(1 - p.y, softplus(p.x)), options.reduction);
}

Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, const KlDivOptions& options) {
  const Pair p("kl_div", log_probabilities, target);
  const Tensor probability = options.log_target ? exp(p.y) : p.y;
  // The slope for a target of 0 is -inf, which a softmax before it would turn into NaN. It gets the nearest finite one.
  const Tensor logarithm = options.log_target ? p.y : log(where(p.y == 0, finfo(p.y.dtype()).smallest_normal, p.y));
  return p.finish(weighted_log(probability, logarithm) - weighted_log(probability, p.x), options.reduction);
}

}  // namespace reel::nn
