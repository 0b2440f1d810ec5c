// Softmax and its logarithm, without overflow. As in PyTorch, a NaN, a +inf or nothing but -inf along the axis makes
// all of it NaN.
#pragma once

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel {

Tensor softmax(const Tensor& x, int64_t axis = -1);
Tensor log_softmax(const Tensor& x, int64_t axis = -1);

}  // namespace reel

#pragma GCC visibility pop
