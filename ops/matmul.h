// Matrix products.
#pragma once

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel {

/// NumPy's matmul. Leading axes broadcast. A vector counts as one row on the left, or as one column on the right. The
/// two dtypes must be the same.
Tensor matmul(const Tensor& left, const Tensor& right);

/// `x` times the transpose of `weight`, plus `bias` if it is defined. `weight` is [out, in], and `bias` is [out].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

}  // namespace reel

#pragma GCC visibility pop
