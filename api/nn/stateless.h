// Activations, pooling and other layers without Variables, for use in a Sequential. In a model of your own, you can
// call the functions instead, such as `relu(x)`.
#pragma once

#include <utility>

#include "reel/nn/dropout.h"
#include "reel/nn/module.h"
#include "reel/ops/activation.h"
#include "reel/ops/pooling.h"
#include "reel/ops/softmax.h"
#include "reel/ops/view.h"

#pragma GCC visibility push(default)

namespace reel::nn {
namespace detail {

/// A layer that computes `Function(x)`.
template <auto Function>
struct Activation : BuiltInLayer {
  Tensor operator()(Tensor x) const {
    try {
      return Function(std::move(x));
    } catch (Error& error) {
      rethrow_in_layer(error, *this);
    }
  }
};

/// A layer that computes `Function(x, setting)`.
template <auto Function, class Setting>
class WithSetting : public BuiltInLayer {
 public:
  explicit WithSetting(Setting setting) : setting_(setting) {}
  Tensor operator()(const Tensor& x) const {
    try {
      return Function(x, setting_);
    } catch (Error& error) {
      rethrow_in_layer(error, *this);
    }
  }

 private:
  Setting setting_;
};

/// A layer that computes `Function(x, kernel_size, options)`.
template <auto Function, class Size, class Options>
class Pool : public BuiltInLayer {
 public:
  explicit Pool(Size kernel_size, const Options& options = {}) : kernel_size_(kernel_size), options_(options) {}
  Tensor operator()(const Tensor& x) const {
    try {
      return Function(x, kernel_size_, options_);
    } catch (Error& error) {
      rethrow_in_layer(error, *this);
    }
  }

 private:
  Size kernel_size_;
  Options options_;
};

}  // namespace detail

struct Identity : detail::BuiltInLayer {
  Tensor operator()(Tensor x) const { return x; }
};

/// Merges the axes from `first` to `last`: by default all but the batch axis.
class Flatten : public detail::BuiltInLayer {
 public:
  Flatten() = default;
  explicit Flatten(int64_t first, int64_t last = -1) : first_(first), last_(last) {}
  Tensor operator()(const Tensor& x) const {
    try {
      return flatten(x, first_, last_);
    } catch (Error& error) {
      detail::rethrow_in_layer(error, *this);
    }
  }

 private:
  int64_t first_ = 1, last_ = -1;
};

using ReLU = detail::Activation<relu>;
using GELU = detail::Activation<gelu>;
using GELUTanh = detail::Activation<gelu_tanh>;  ///< PyTorch's `GELU(approximate="tanh")`.
using SiLU = detail::Activation<silu>;
using Sigmoid = detail::Activation<sigmoid>;
using LogSigmoid = detail::Activation<log_sigmoid>;
using Softplus = detail::Activation<softplus>;
using Tanh = detail::Activation<static_cast<Tensor (*)(Operand)>(tanh)>;

struct LeakyReLU : detail::WithSetting<leaky_relu, double> {
  LeakyReLU() : LeakyReLU(0.01) {}
  explicit LeakyReLU(double negative_slope) : WithSetting(negative_slope) {}
};

struct ELU : detail::WithSetting<elu, double> {
  ELU() : ELU(1) {}
  explicit ELU(double alpha) : WithSetting(alpha) {}
};

/// The constructors take the axis: `Softmax(-1)`.
using Softmax = detail::WithSetting<softmax, int64_t>;
using LogSoftmax = detail::WithSetting<log_softmax, int64_t>;

/// The constructors take the size of the result: `AdaptiveAvgPool2d(1)`.
using AdaptiveAvgPool1d = detail::WithSetting<adaptive_avg_pool1d, int64_t>;
using AdaptiveAvgPool2d = detail::WithSetting<adaptive_avg_pool2d, Size2d>;
using AdaptiveAvgPool3d = detail::WithSetting<adaptive_avg_pool3d, Size3d>;
using AdaptiveMaxPool1d = detail::WithSetting<adaptive_max_pool1d, int64_t>;
using AdaptiveMaxPool2d = detail::WithSetting<adaptive_max_pool2d, Size2d>;
using AdaptiveMaxPool3d = detail::WithSetting<adaptive_max_pool3d, Size3d>;

/// The constructors take the size of the window, and then any options: `MaxPool2d(3, {.stride = 2})`.
using MaxPool1d = detail::Pool<max_pool1d, int64_t, MaxPool1dOptions>;
using MaxPool2d = detail::Pool<max_pool2d, Size2d, MaxPool2dOptions>;
using MaxPool3d = detail::Pool<max_pool3d, Size3d, MaxPool3dOptions>;
using AvgPool1d = detail::Pool<avg_pool1d, int64_t, AvgPool1dOptions>;
using AvgPool2d = detail::Pool<avg_pool2d, Size2d, AvgPool2dOptions>;
using AvgPool3d = detail::Pool<avg_pool3d, Size3d, AvgPool3dOptions>;

}  // namespace reel::nn

#pragma GCC visibility pop
