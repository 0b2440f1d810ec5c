// cross_entropy and nll_loss.

#include <algorithm>

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/nn/loss_terms.h"
#include "reel/ops/creation.h"
#include "reel/ops/gather.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/index_tensors.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/manipulation.h"
#include "reel/ops/softmax.h"
#include "reel/ops/view.h"

namespace reel::nn {
namespace {

// Scores as [examples, classes].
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

// One label for each row. An ignored one stands in as class 0, and its loss is dropped afterwards.
struct Labels {
  Labels(const Tensor& target, int64_t ignore_index) : indices(reshape(target.astype(DType::i64), {target.size()})) {
    if (is_on_host(target) && std::ranges::count(target.to_vector<int64_t>(), ignore_index) == 0) return;
    counted = indices != ignore_index;
    indices = where(counted, indices, 0);
  }

  // `terms`, which has a row or a number for each label, with zeros for the ignored ones.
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
  Tensor counted;  // Undefined if all are known to count.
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
  const Labels labels(target, options.ignore_index);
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
  const Labels chosen(labels, options.ignore_index);
  const Tensor columns = expand_dims(as_labels("nll_loss", chosen.indices, scores.classes), 1);
  return chosen.finish(scores, -in_compute_dtype(squeeze(gather(scores.rows, columns, 1), 1)), {}, options.reduction);
}

}  // namespace reel::nn
