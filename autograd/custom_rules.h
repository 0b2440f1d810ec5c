// Derivative rules that a user has written, for custom_gradient and CustomOp.
#pragma once

#include <functional>
#include <vector>

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel {

/// What a rule knows of a call.
struct RuleArguments {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::vector<Tensor> derivatives;       ///< The outputs' gradients; or for a forward rule, the inputs' tangents.
  std::vector<int64_t> attributes = {};  ///< Those of a CustomOp's call.
};

/// Gives the gradient of each input, or the tangent of each output, and is linear in the derivatives. An undefined
/// result means zero. A rule is written in Reel's ops, and may run long after the call, so it captures no tensors and
/// no references.
using DerivativeRule = std::function<std::vector<Tensor>(const RuleArguments&)>;

}  // namespace reel

#pragma GCC visibility pop
