// A multilayer perceptron for 28x28 images.
#pragma once

#include <reel/reel.h>

namespace reel::examples {

/// Maps pixels of shape [batch, 784] to the logits of 10 classes.
struct Mlp : nn::Module {
  nn::Linear hidden1, hidden2, head;

  explicit Mlp(int64_t width = 512) : hidden1(784, width), hidden2(width, width), head(width, 10) {}
  nn::Parts parts() const override { return {{"hidden1", hidden1}, {"hidden2", hidden2}, {"head", head}}; }

  Tensor operator()(const Tensor& pixels) const {
    Tensor x = relu(hidden1(pixels));
    x = relu(hidden2(x));
    return head(x);
  }
};

}  // namespace reel::examples
