// The first and last steps that the losses share.
#pragma once

#include "reel/core/autocast.h"
#include "reel/nn/loss.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/reduction.h"

namespace reel::nn {

/// Rounds a loss to the dtype of the inputs. Under Autocast, the loss keeps its wider dtype.
inline Tensor rounded(const Tensor& loss, DType dtype) { return Autocast::dtype() ? loss : loss.astype(dtype); }

inline Tensor reduce(const Tensor& losses, Reduction reduction) {
  switch (reduction) {
    case Reduction::mean: return mean(losses);
    case Reduction::sum: return sum(losses);
    case Reduction::batchmean: return losses.ndim() == 0 ? losses : sum(losses) / losses.shape()[0];
    default: return losses;
  }
}

/// `weight * logarithm`, where 0 times infinity is 0. A huge logarithm counts as infinite, because masks often use the
/// lowest finite number. That number would overflow the weight's gradient, and turn an earlier softmax's into NaN.
inline Tensor weighted_log(const Tensor& weight, const Tensor& logarithm) {
  constexpr double huge = 1e19;
  return weight * where(logical_and(weight == 0, logical_or(logarithm<-huge, logarithm> huge)), 0, logarithm);
}

}  // namespace reel::nn
