// Matrix products.
#pragma once

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel {

/// NumPy's matmul: leading axes broadcast, and a vector counts as one row on the left or one column on the right.
/// The two dtypes must be the same.
Tensor matmul(const Tensor& left, const Tensor& right);

/// `x` times the transpose of `weight`, which is [out, in], plus `bias` if that is defined.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

}  // namespace reel

#pragma GCC visibility pop
