// Elementwise activation functions, with PyTorch's definitions. Integer inputs give the default dtype, except in relu.
#pragma once

#include "reel/ops/operand.h"

#pragma GCC visibility push(default)

namespace reel {

/// `maximum(x, 0)`, with a derivative of 0 at 0.
Tensor relu(Operand x);

/// `x` where it is positive, and `negative_slope * x` elsewhere.
Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);

/// `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere.
Tensor elu(const Tensor& x, double alpha = 1.0);

Tensor sigmoid(Operand x);
Tensor tanh(Operand x);

/// `x * sigmoid(x)`.
Tensor silu(Operand x);

/// `log(1 + exp(x))`, without overflow.
Tensor softplus(Operand x);

/// `x * tanh(softplus(x))`. At -infinity it is NaN, as in PyTorch.
Tensor mish(Operand x);

/// `log(sigmoid(x))`, without underflow.
Tensor log_sigmoid(Operand x);

/// `x` times the standard normal distribution function of `x`.
Tensor gelu(Operand x);

/// The tanh approximation of gelu, which GPT-2 uses.
Tensor gelu_tanh(Operand x);

}  // namespace reel

#pragma GCC visibility pop
