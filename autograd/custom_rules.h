// The type of the derivative rules that custom_gradient and CustomOp take.
#pragma once

#include <functional>
#include <vector>

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel {

/// The call that a rule differentiates.
struct RuleArguments {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::vector<Tensor> derivatives;       ///< The outputs' gradients, or in a forward rule the inputs' tangents.
  std::vector<int64_t> attributes = {};  ///< The attributes of a CustomOp's call.
};

/// Returns the gradient of each input, or in a forward rule the tangent of each output. The results must be linear in
/// `derivatives`. An undefined result means zero. Write a rule in Reel's ops. It may run long after the call, so it
/// must not capture tensors or references.
using DerivativeRule = std::function<std::vector<Tensor>(const RuleArguments&)>;

}  // namespace reel

#pragma GCC visibility pop
