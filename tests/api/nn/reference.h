// Checks against the cases that tools/reference/layers.py has saved from PyTorch.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "reel/nn/module.h"

namespace reel::testing {

/// The inputs that are differentiated, and then the others.
using Arguments = const std::vector<Tensor>&;
using Forward = std::function<Tensor(Arguments)>;

/// Loads the case's state dict into `module`, strictly, and compares the output, the gradients and the buffers: in
/// training and in evaluation, eagerly and traced.
void expect_like_pytorch(const std::string& name, const nn::Module& module, const Forward& forward);

/// Makes that comparison for a layer with one input.
template <class Layer>
void expect_like_pytorch(const std::string& name, const Layer& layer) {
  expect_like_pytorch(name, layer, [&](Arguments x) { return layer(x[0]); });
}

}  // namespace reel::testing
