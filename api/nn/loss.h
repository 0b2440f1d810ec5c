// Loss functions, with PyTorch's definitions. f16 and bf16 are computed in f32.
#pragma once

#include <cstdint>

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel::nn {

/// What becomes of the losses of the single examples. `batchmean` divides their sum by the size of the first axis.
enum class Reduction : uint8_t { mean, sum, none, batchmean };

// Losses over classes. The scores are [classes], [batch, classes] or [batch, classes, ...], and integer labels have the
// same shape without the class axis. A label outside [0, classes) is an error, unless it is the ignored one.

struct CrossEntropyOptions {
  Reduction reduction = Reduction::mean;
  /// [classes]. The mean over labels divides by the sum of their weights.
  Tensor weight = {};
  /// An example with this label has no loss and no gradient, whatever its logits, and does not count in the mean. The
  /// mean of none is NaN.
  int64_t ignore_index = -100;
  /// The share of the target that is spread evenly over all classes.
  double label_smoothing = 0;
};

/// The cross-entropy of `softmax(logits)`. The target holds labels, or probabilities in the shape of `logits`.
Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options = {});

/// As for `cross_entropy`.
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
  /// A target that no alignment gives has a loss of 0, and not of infinity. Its gradient is 0 either way.
  bool zero_infinity = false;
};

/// Connectionist temporal classification: the negative log-probability of all the alignments that give each target.
/// `log_probabilities` is [time, batch, classes], `targets` is [batch, longest], and the lengths are [batch]; or all
/// lack the batch axis. What lies beyond a length is not read. A length out of range, or a label that is out of range
/// or the blank, is an error.
Tensor ctc_loss(const Tensor& log_probabilities, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcLossOptions& options = {});

// Elementwise losses. The target has the shape of the prediction.

struct LossOptions {
  Reduction reduction = Reduction::mean;
};

/// The squared difference; and the absolute one.
Tensor mse_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options = {});
Tensor l1_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options = {});

struct SmoothL1LossOptions {
  Reduction reduction = Reduction::mean;
  double beta = 1;
};

/// A parabola for differences below `beta`, and beyond that a line of slope 1.
Tensor smooth_l1_loss(const Tensor& prediction, const Tensor& target, const SmoothL1LossOptions& options = {});

struct HuberLossOptions {
  Reduction reduction = Reduction::mean;
  double delta = 1;
};

/// Half the square for differences below `delta`, and beyond that a line of slope `delta`.
Tensor huber_loss(const Tensor& prediction, const Tensor& target, const HuberLossOptions& options = {});

struct BinaryCrossEntropyOptions {
  Reduction reduction = Reduction::mean;
  Tensor weight = {};  ///< Multiplies the losses, and broadcasts to their shape.
};

/// Its logarithms stop at -100, so it is finite at 0 and 1. A probability outside [0, 1] is an error, or in a graph or
/// on a GPU gives NaN.
Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target,
                            const BinaryCrossEntropyOptions& options = {});

struct BinaryCrossEntropyWithLogitsOptions {
  Reduction reduction = Reduction::mean;
  Tensor weight = {};      ///< Multiplies the losses, and broadcasts to their shape.
  Tensor pos_weight = {};  ///< The same, for the term of the positive class alone.
};

/// The same of `sigmoid(logits)`, accurate for logits of any size.
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyWithLogitsOptions& options = {});

struct KlDivOptions {
  Reduction reduction = Reduction::mean;  ///< `batchmean` gives the divergence as mathematics defines it.
  bool log_target = false;                ///< The target holds logarithms too.
};

/// `target * (log(target) - log_probabilities)`, and 0 where the target's probability is 0.
Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, const KlDivOptions& options = {});

}  // namespace reel::nn

#pragma GCC visibility pop
