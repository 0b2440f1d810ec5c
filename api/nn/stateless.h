// Layers without Variables, for use in a Sequential. Elsewhere the function that each one calls does as well.
#pragma once

#include <utility>

#include "reel/nn/dropout.h"
#include "reel/nn/module.h"
#include "reel/ops/activation.h"
#include "reel/ops/pooling.h"
#include "reel/ops/softmax.h"
#include "reel/ops/view.h"

namespace reel::nn {

struct Identity : Module {
  Tensor operator()(Tensor x) const { return x; }
};

/// Merges the axes from `first` to `last`: by default all but the batch axis.
class Flatten : public Module {
 public:
  Flatten() = default;
  explicit Flatten(int64_t first, int64_t last = -1) : first_(first), last_(last) {}
  Tensor operator()(const Tensor& x) const { return flatten(x, first_, last_); }

 private:
  int64_t first_ = 1, last_ = -1;
};

/// `Function(x)`.
template <auto Function>
struct Activation : Module {
  Tensor operator()(Tensor x) const { return Function(std::move(x)); }
};

using ReLU = Activation<relu>;
using GELU = Activation<gelu>;
using GELUTanh = Activation<gelu_tanh>;  ///< PyTorch's `GELU(approximate="tanh")`.
using SiLU = Activation<silu>;
using Sigmoid = Activation<sigmoid>;
using LogSigmoid = Activation<log_sigmoid>;
using Softplus = Activation<softplus>;
using Tanh = Activation<static_cast<Tensor (*)(Operand)>(tanh)>;

/// `Function(x, setting)`.
template <auto Function, class Setting>
class WithSetting : public Module {
 public:
  explicit WithSetting(Setting setting) : setting_(setting) {}
  Tensor operator()(const Tensor& x) const { return Function(x, setting_); }

 private:
  Setting setting_;
};

struct LeakyReLU : WithSetting<leaky_relu, double> {
  LeakyReLU() : LeakyReLU(0.01) {}
  explicit LeakyReLU(double negative_slope) : WithSetting(negative_slope) {}
};

struct ELU : WithSetting<elu, double> {
  ELU() : ELU(1) {}
  explicit ELU(double alpha) : WithSetting(alpha) {}
};

/// These take the axis.
using Softmax = WithSetting<softmax, int64_t>;
using LogSoftmax = WithSetting<log_softmax, int64_t>;

/// These take the size of the result.
using AdaptiveAvgPool1d = WithSetting<adaptive_avg_pool1d, int64_t>;
using AdaptiveAvgPool2d = WithSetting<adaptive_avg_pool2d, Size2d>;
using AdaptiveAvgPool3d = WithSetting<adaptive_avg_pool3d, Size3d>;
using AdaptiveMaxPool1d = WithSetting<adaptive_max_pool1d, int64_t>;
using AdaptiveMaxPool2d = WithSetting<adaptive_max_pool2d, Size2d>;
using AdaptiveMaxPool3d = WithSetting<adaptive_max_pool3d, Size3d>;

/// `Function(x, kernel_size, options)`.
template <auto Function, class Size, class Options>
class Pool : public Module {
 public:
  explicit Pool(Size kernel_size, const Options& options = {}) : kernel_size_(kernel_size), options_(options) {}
  Tensor operator()(const Tensor& x) const { return Function(x, kernel_size_, options_); }

 private:
  Size kernel_size_;
  Options options_;
};

using MaxPool1d = Pool<max_pool1d, int64_t, MaxPool1dOptions>;
using MaxPool2d = Pool<max_pool2d, Size2d, MaxPool2dOptions>;
using MaxPool3d = Pool<max_pool3d, Size3d, MaxPool3dOptions>;
using AvgPool1d = Pool<avg_pool1d, int64_t, AvgPool1dOptions>;
using AvgPool2d = Pool<avg_pool2d, Size2d, AvgPool2dOptions>;
using AvgPool3d = Pool<avg_pool3d, Size3d, AvgPool3dOptions>;

}  // namespace reel::nn
