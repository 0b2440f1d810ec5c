// Normalisation layers. A weight starts as ones, and a bias as zeros.
#pragma once

#include <optional>
#include <string>

#include "reel/core/default_dtype.h"
#include "reel/nn/module.h"

#pragma GCC visibility push(default)

namespace reel::nn {

struct BatchNormOptions {
  double eps = 1e-5;
  /// The share of each batch in the running statistics. With `std::nullopt` all batches count the same.
  std::optional<double> momentum = 0.1;
  bool affine = true;  ///< Whether there are a weight and a bias.
  bool track_running_stats = true;
  DType dtype = default_dtype();
};

struct InstanceNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = false;
  bool track_running_stats = false;
  DType dtype = default_dtype();
};

/// What BatchNorm and InstanceNorm share. In training they use the input's statistics and update the running ones,
/// whose variance has the divisor n - 1. In evaluation they use the running ones, if they track any.
class ChannelNorm : public Module {
 public:
  Tensor operator()(const Tensor& x) const;
  Parts parts() const override;

  std::optional<Variable> weight;
  std::optional<Variable> bias;
  std::optional<Variable> running_mean;
  std::optional<Variable> running_var;
  std::optional<Variable> num_batches_tracked;

 protected:
  ChannelNorm(int rank, int64_t channels, const BatchNormOptions& options, bool per_example = false);
  ChannelNorm(int rank, int64_t channels, const InstanceNormOptions& options);

 private:
  std::string name() const;
  Tensor normalize(const Tensor& x) const;
  void track(const Tensor& mean, const Tensor& variance) const;

  int rank_;
  int64_t channels_;
  BatchNormOptions options_;
  bool per_example_;
};

/// Normalises each channel of [batch, channels, ...] over the batch and `Rank` spatial axes. BatchNorm1d also takes
/// [batch, channels].
template <int Rank>
struct BatchNorm : ChannelNorm {
  explicit BatchNorm(int64_t channels, const BatchNormOptions& options = {}) : ChannelNorm(Rank, channels, options) {}
};

using BatchNorm1d = BatchNorm<1>;
using BatchNorm2d = BatchNorm<2>;
using BatchNorm3d = BatchNorm<3>;

/// Normalises each channel of each example over `Rank` spatial axes. The batch axis may be left out.
template <int Rank>
struct InstanceNorm : ChannelNorm {
  explicit InstanceNorm(int64_t channels, const InstanceNormOptions& options = {})
      : ChannelNorm(Rank, channels, options) {}
};

using InstanceNorm1d = InstanceNorm<1>;
using InstanceNorm2d = InstanceNorm<2>;
using InstanceNorm3d = InstanceNorm<3>;

struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;
  DType dtype = default_dtype();
};

/// Normalises each example of [batch, channels, ...] over each of `groups` equal runs of channels.
struct GroupNorm : Module {
  GroupNorm(int64_t groups, int64_t channels, const GroupNormOptions& options = {});

  Tensor operator()(const Tensor& x) const;
  Parts parts() const override { return {{"weight", weight}, {"bias", bias}}; }

  std::optional<Variable> weight;
  std::optional<Variable> bias;

 private:
  int64_t groups_;
  double eps_;
};

/// The size of the last axis, `768`, or those of the last axes, `{3, 32}`.
struct NormalizedShape {
  NormalizedShape(int64_t features) : sizes{features} {}
  NormalizedShape(std::initializer_list<int64_t> shape) : sizes(shape) {}
  NormalizedShape(Shape shape) : sizes(std::move(shape)) {}
  Shape sizes;
};

struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;  ///< Whether there are a weight and, unless `bias` is false, a bias.
  bool bias = true;
  DType dtype = default_dtype();
};

/// Normalises over the last axes, and then scales and shifts.
struct LayerNorm : Module {
  explicit LayerNorm(const NormalizedShape& normalized_shape, const LayerNormOptions& options = {});
  explicit LayerNorm(std::initializer_list<int64_t> normalized_shape) : LayerNorm(normalized_shape, {}) {}

  Tensor operator()(const Tensor& x) const;
  Parts parts() const override { return {{"weight", weight}, {"bias", bias}}; }

  std::optional<Variable> weight;
  std::optional<Variable> bias;

 private:
  Shape shape_;
  double eps_;
};

struct RMSNormOptions {
  std::optional<double> eps = {};  ///< As for `rms_norm`.
  bool elementwise_affine = true;
  DType dtype = default_dtype();
};

/// Divides by the root mean square over the last axes, and then scales.
struct RMSNorm : Module {
  explicit RMSNorm(const NormalizedShape& normalized_shape, const RMSNormOptions& options = {});
  explicit RMSNorm(std::initializer_list<int64_t> normalized_shape) : RMSNorm(normalized_shape, {}) {}

  Tensor operator()(const Tensor& x) const;
  Parts parts() const override { return {{"weight", weight}}; }

  std::optional<Variable> weight;

 private:
  Shape shape_;
  std::optional<double> eps_;
};

}  // namespace reel::nn

#pragma GCC visibility pop
