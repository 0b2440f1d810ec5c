// Softmax and its logarithm, without overflow. As in PyTorch, a whole slice along the axis becomes NaN if it holds a
// NaN or a +inf, or if all its elements are -inf.
#pragma once

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel {

Tensor softmax(const Tensor& x, int64_t axis = -1);
Tensor log_softmax(const Tensor& x, int64_t axis = -1);

}  // namespace reel

#pragma GCC visibility pop
