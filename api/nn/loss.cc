// All losses but CTC: first those over classes, and then the elementwise ones.

#include <algorithm>
#include <cmath>
#include <tuple>

#include "reel/autograd/custom_gradient.h"
#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/core/inspection.h"
#include "reel/core/interceptor.h"
#include "reel/nn/labels.h"
#include "reel/nn/loss_terms.h"
#include "reel/ops/activation.h"
#include "reel/ops/creation.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/gather.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/index_tensors.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/manipulation.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/softmax.h"
#include "reel/ops/view.h"

namespace reel::nn {
namespace {

// The scores of a loss over classes, reshaped to [examples, classes].
struct Scores {
  Scores(std::string_view caller, const Tensor& scores, const Tensor& weight) : examples(scores.shape()) {
    require_floating(caller, scores.spec());
    if (scores.ndim() == 0) fail("{}: the input, {}, has no axis of classes", caller, scores.spec());
    axis = scores.ndim() == 1 ? 0 : 1;
    classes = scores.shape()[axis];
    examples.erase(examples.begin() + axis);
    rows = as_rows(scores);
    if (!weight.defined()) return;
    require_shape(caller, "weight", weight.spec(), {classes});
    class_weights = weight.astype(compute_dtype(scores.dtype()));
  }

  Tensor as_rows(const Tensor& x) const {
    return x.ndim() == 2 ? x : x.ndim() == 1 ? expand_dims(x, 0) : flatten(moveaxis(x, axis, -1), 0, -2);
  }
  bool fits_labels(const Tensor& target) const { return is_integer(target.dtype()) && target.shape() == examples; }

  Shape examples;
  int64_t axis, classes;
  Tensor rows, class_weights;
};

// One label for each row. An ignored label is replaced by class 0, and its loss is dropped afterwards.
struct Labels {
  Labels(std::string_view caller, const Tensor& target, int64_t ignore_index)
      : indices(reshape(as_indices(caller, target), {target.size()})) {
    if (is_on_host(target) && std::ranges::count(target.to_vector<int64_t>(), ignore_index) == 0) return;
    counted = indices != ignore_index;
    indices = where(counted, indices, 0);
  }

  // Zeroes the terms of the ignored labels. `terms` has a row or a number for each label.
  Tensor masked(const Tensor& terms) const {
    return counted.defined() ? where(terms.ndim() == 1 ? counted : expand_dims(counted, 1), terms, 0) : terms;
  }

  // Weighs the losses of the labels, adds `extra` if that is defined, and reduces them.
  Tensor finish(const Scores& scores, Tensor losses, const Tensor& extra, Reduction reduction) const {
    Tensor weights = scores.class_weights.defined() ? masked(take(scores.class_weights, indices, 0)) : Tensor();
    losses = masked(losses);
    if (weights.defined()) losses = weighted_log(weights, losses);
    if (extra.defined()) losses += masked(extra);
    if (counted.defined() && !weights.defined()) weights = counted.astype(losses.dtype());
    const bool by_weight = reduction == Reduction::mean && weights.defined();
    return rounded(by_weight ? sum(losses) / sum(weights) : reduce(reshape(losses, scores.examples), reduction),
                   scores.rows.dtype());
  }

  Tensor indices;
  Tensor counted;  // Which labels are not ignored. It is undefined if the host has seen that none is ignored.
};

Tensor with_probabilities(const Scores& scores, const Tensor& target, const CrossEntropyOptions& options) {
  if (options.ignore_index >= 0) fail("cross_entropy: ignore_index needs labels, but the target is {}", target.spec());
  Tensor shares = in_compute_dtype(scores.as_rows(target));
  if (const double smoothing = options.label_smoothing; smoothing > 0) {
    shares = shares * (1 - smoothing) + smoothing / static_cast<double>(scores.classes);
  }
  if (scores.class_weights.defined()) shares = shares * scores.class_weights;
  const Tensor losses = -sum(weighted_log(shares, log_softmax(in_compute_dtype(scores.rows))), 1);
  return rounded(reduce(reshape(losses, scores.examples), options.reduction),
                 promote_types(scores.rows.dtype(), target.dtype()));
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
  const Scores scores("cross_entropy", logits, options.weight);
  const double smoothing = options.label_smoothing;
  if (!(smoothing >= 0 && smoothing <= 1)) {
    fail("cross_entropy: label_smoothing is {}, but must be from 0 to 1", smoothing);
  }
  if (is_floating(target.dtype()) && target.shape() == logits.shape()) {
    return with_probabilities(scores, target, options);
  }
  if (!scores.fits_labels(target)) {
    fail(
        "cross_entropy: for the logits {}, the target must be integer labels of shape {} or probabilities of shape {}, "
        "not {}",
        logits.spec(), scores.examples, logits.shape(), target.spec());
  }
  const Labels labels("cross_entropy", target, options.ignore_index);
  const Tensor losses = dispatch_one(prim::cross_entropy, {&scores.rows, &labels.indices});
  if (smoothing == 0) return labels.finish(scores, losses, {}, options.reduction);
  Tensor terms = log_softmax(in_compute_dtype(scores.rows));
  if (scores.class_weights.defined()) terms = weighted_log(scores.class_weights, labels.masked(terms));
  const auto part = [](double share, const Tensor& of) {
    return weighted_log(full({}, share, of.dtype(), of.device()), of);
  };
  return labels.finish(scores, part(1 - smoothing, losses), part(smoothing, -mean(terms, 1)), options.reduction);
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& labels, const NllLossOptions& options) {
  const Scores scores("nll_loss", log_probabilities, options.weight);
  if (!scores.fits_labels(labels)) {
    fail("nll_loss: for {}, the labels must be integers of shape {}, not {}", log_probabilities.spec(), scores.examples,
         labels.spec());
  }
  const Labels chosen("nll_loss", labels, options.ignore_index);
  const Tensor columns = expand_dims(as_labels("nll_loss", chosen.indices, scores.classes), 1);
  return chosen.finish(scores, -in_compute_dtype(squeeze(gather_by_label(scores.rows, columns, 1), 1)), {},
                       options.reduction);
}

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

// Only the clipped difference is squared, so that a huge difference overflows neither the loss nor its gradient.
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

// Binary cross-entropy with PyTorch's clamps. It has a custom gradient, because the logarithm's own derivative would
// overflow near 0, and would vanish where the logarithm is clamped.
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
  // At a target of 0 the slope is -inf, which an earlier softmax would turn into NaN. So the logarithm is taken of the
  // smallest normal number there.
  const Tensor logarithm = options.log_target ? p.y : log(where(p.y == 0, finfo(p.y.dtype()).smallest_normal, p.y));
  return p.finish(weighted_log(probability, logarithm) - weighted_log(probability, p.x), options.reduction);
}

}  // namespace reel::nn
