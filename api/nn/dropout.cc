#include "reel/nn/dropout.h"

#include <algorithm>

#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/random.h"
#include "reel/ops/spatial/sweep.h"

namespace reel::nn {

Dropout::Dropout(double probability, int rank) : probability_(probability), rank_(rank) {
  if (!(probability >= 0 && probability <= 1)) {
    fail("Dropout: the probability is {}, but must be from 0 to 1", probability);
  }
}

Tensor Dropout::operator()(const Tensor& x) const try {
  if (rank_ > 0 && (x.ndim() != rank_ + 2 || !is_floating(x.dtype()))) {
    fail("Dropout{}d: the input is {}, but must be floating-point and [batch, channels, {}]", rank_, x.spec(),
         spatial::axis_names(rank_));
  }
  if (!is_training()) return x;
  if (rank_ == 0 || probability_ == 0) return dropout(x, probability_);
  Shape channels = x.shape();
  std::fill(channels.begin() + 2, channels.end(), 1);
  return (x * dropout(ones(channels, compute_dtype(x.dtype()), x.device()), probability_)).astype(x.dtype());
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this);
}

}  // namespace reel::nn
