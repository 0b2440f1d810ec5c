// The counterparts of FUNCTIONS in tools/reference/accuracy_sweep.py.

#include <stdexcept>

#include "reel/core/dispatch.h"
#include "reel/ops/internal/primitives.h"
#include "reel/reel.h"
#include "tests/accuracy/case.h"

namespace reel::testing {
namespace {

// The weights are arguments here, and not a layer's Variables, so this calls the primitive as the layers do.
Tensor recurrent(RnnAttrs attrs, const Tensor& x, const Tensor& weight_ih, const Tensor& weight_hh) {
  const int64_t steps = x.shape()[0], batch = x.shape()[1], hidden = weight_hh.shape()[1];
  const Tensor projected = linear(x, weight_ih), bias = zeros({attrs.gates() * hidden}, x.dtype());
  const Tensor state = zeros({batch, attrs.parts() * hidden}, x.dtype()), active = ones({steps, batch}, DType::boolean);
  return slice(dispatch_one(prim::rnn, {&projected, &weight_hh, &bias, &state, &active}, attrs), 2, Slice(0, hidden));
}

}  // namespace

Tensor AccuracyCase::operator()(const std::vector<Tensor>& x) const {
  const auto option = [&](const char* name, int64_t usual = 1) {
    return options.contains(name) ? options.at(name) : usual;
  };
  const int64_t stride = option("stride"), padding = option("padding", 0), axis = option("axis");
  const Conv2dOptions window{stride, padding, option("dilation"), option("groups")};
  const NormOptions affine = x.size() >= 3 ? NormOptions{x[1], x[2]} : NormOptions{};

  if (function == "matmul") return matmul(x[0], x[1]);
  if (function == "linear") return linear(x[0], x[1], x[2]);
  if (function == "residual_linear") return linear(x[0], x[1]) + x[2];
  if (function == "conv1d") return conv1d(x[0], x[1], {.stride = stride, .padding = padding});
  if (function == "conv2d") return conv2d(x[0], x[1], x[2], window);
  if (function == "conv3d") return conv3d(x[0], x[1], {.padding = padding});
  if (function == "conv_transpose2d") return conv_transpose2d(x[0], x[1], {.stride = stride, .padding = padding});
  if (function == "residual_conv2d") return conv2d(x[0], x[1], window) + x[2];
  if (function == "batch_norm") return batch_norm(x[0], affine).output;
  if (function == "batch_norm_inference") return batch_norm(x[0], x[3], x[4], affine);
  if (function == "batch_statistics") {
    const BatchNormResult result = batch_norm(x[0]);
    return stack({result.mean, result.variance});
  }
  if (function == "conv_relu_batch_norm") return batch_norm(relu(conv2d(x[0], x[1], {.padding = 1}))).output;
  if (function == "layer_norm") return layer_norm(x[0], x[1].shape(), affine);
  if (function == "group_norm") return group_norm(x[0], option("groups"), affine);
  if (function == "rms_norm") return rms_norm(x[0], x[1].shape(), {.weight = x[1], .eps = 1e-6});
  if (function == "attention") return scaled_dot_product_attention(x[0], x[1], x[2], {.causal = option("causal") != 0});
  if (function == "lstm" || function == "gru") return recurrent({function == "lstm"}, x[0], x[1], x[2]);
  if (function == "avg_pool2d") return avg_pool2d(x[0], option("size"), {.stride = stride});
  if (function == "adaptive_avg_pool2d") return adaptive_avg_pool2d(x[0], option("size"));
  if (function == "softmax") return softmax(x[0], axis);
  if (function == "log_softmax") return log_softmax(x[0], axis);
  if (function == "cross_entropy") {
    return nn::cross_entropy(x[0], arange(x[0].shape()[0]), {.reduction = nn::Reduction::none});
  }
  if (function == "embedding") return take(x[0], arange(option("count")) % x[0].shape()[0], 0);
  if (function == "cumsum") return cumsum(x[0], axis);
  if (function == "sum") return sum(x[0], axis);
  if (function == "sum_of_products") return sum(x[0] * x[1], axis);
  if (function == "var") return var(x[0], axis);
  throw std::invalid_argument("the sweep has no function called " + function);
}

}  // namespace reel::testing
