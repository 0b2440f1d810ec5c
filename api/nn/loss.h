// Loss functions, with PyTorch's definitions. f16 and bf16 are computed in f32.
#pragma once

#include <cstdint>

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel::nn {

/// How the losses of the examples are combined. `batchmean` divides their sum by the size of the first axis.
enum class Reduction : uint8_t { mean, sum, none, batchmean };

// Losses over classes. The scores are [classes], [batch, classes] or [batch, classes, ...], and integer labels have the
// same shape without the class axis. A label outside [0, classes) is an error, unless it is `ignore_index`.

struct CrossEntropyOptions {
  Reduction reduction = Reduction::mean;
  /// A weight for each class, [classes]. With integer labels, the mean divides by the sum of the labels' weights.
  Tensor weight = {};
  /// An example with this label has no loss and no gradient, whatever its logits, and does not count in the mean. If
  /// all examples are ignored, the mean is NaN.
  int64_t ignore_index = -100;
  /// The share of the target that is spread evenly over all classes.
  double label_smoothing = 0;
};

/// The cross-entropy of `softmax(logits)`. The target holds labels, or probabilities in the shape of `logits`.
Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options = {});

/// The fields mean what they do in CrossEntropyOptions.
struct NllLossOptions {
  Reduction reduction = Reduction::mean;
  Tensor weight = {};
  int64_t ignore_index = -100;
};

/// The negative log-probability of each label.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& labels, const NllLossOptions& options = {});

struct CtcLossOptions {
  /// `mean` first divides each loss by its target's length, or by 1 if that is 0.
  Reduction reduction = Reduction::mean;
  int64_t blank = 0;
  /// If true, an impossible target has a loss of 0 instead of infinity. Its gradient is 0 either way.
  bool zero_infinity = false;
};

/// Connectionist temporal classification: the negative log-probability of all the alignments that give each target.
/// `log_probabilities` is [time, batch, classes], `targets` is [batch, longest], and the lengths are [batch]. For a
/// single sequence, all of them may lack the batch axis. Frames and labels beyond a length are not read. A length or a
/// label that is out of range is an error, and so is a blank among the labels.
Tensor ctc_loss(const Tensor& log_probabilities, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcLossOptions& options = {});

// Elementwise losses. The target has the shape of the prediction.

struct LossOptions {
  Reduction reduction = Reduction::mean;
};

/// The squared difference.
Tensor mse_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options = {});

/// The absolute difference.
Tensor l1_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options = {});

struct SmoothL1LossOptions {
  Reduction reduction = Reduction::mean;
  double beta = 1;
};

/// For a difference d: `d^2 / (2 * beta)` if `|d| < beta`, and otherwise `|d| - beta / 2`.
Tensor smooth_l1_loss(const Tensor& prediction, const Tensor& target, const SmoothL1LossOptions& options = {});

struct HuberLossOptions {
  Reduction reduction = Reduction::mean;
  double delta = 1;
};

/// For a difference d: `d^2 / 2` if `|d| < delta`, and otherwise `delta * (|d| - delta / 2)`.
Tensor huber_loss(const Tensor& prediction, const Tensor& target, const HuberLossOptions& options = {});

struct BinaryCrossEntropyOptions {
  Reduction reduction = Reduction::mean;
  Tensor weight = {};  ///< Multiplies the losses, and broadcasts to their shape.
};

/// `-target * log(p) - (1 - target) * log(1 - p)`. The logarithms are clamped at -100, so the loss is finite at 0
/// and 1. A probability outside [0, 1] is an error. In a graph or on a GPU, it gives NaN instead.
Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target,
                            const BinaryCrossEntropyOptions& options = {});

struct BinaryCrossEntropyWithLogitsOptions {
  Reduction reduction = Reduction::mean;
  Tensor weight = {};      ///< Multiplies the losses, and broadcasts to their shape.
  Tensor pos_weight = {};  ///< Multiplies only the term of the positive class, and broadcasts likewise.
};

/// The binary cross-entropy of `sigmoid(logits)`. It is accurate for logits of any size.
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyWithLogitsOptions& options = {});

struct KlDivOptions {
  Reduction reduction = Reduction::mean;  ///< Use `batchmean` for the true KL divergence.
  bool log_target = false;                ///< The target holds logarithms too.
};

/// `target * (log(target) - log_probabilities)`, and 0 where the target's probability is 0.
Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, const KlDivOptions& options = {});

}  // namespace reel::nn

#pragma GCC visibility pop
