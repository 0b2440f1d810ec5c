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
  /// The weight of each new batch in the running statistics. `std::nullopt` gives the plain average of all batches.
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

/// The base of BatchNorm and InstanceNorm. In training mode, a layer normalises with the input's statistics, and
/// updates its running statistics. The running variance is the unbiased one, with the divisor n - 1. In evaluation
/// mode, a layer normalises with its running statistics, if it tracks any.
class ChannelNorm : public detail::BuiltInLayer {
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

/// Normalises each example of [batch, channels, ...] within each of `groups` equal groups of channels.
struct GroupNorm : detail::BuiltInLayer {
  GroupNorm(int64_t groups, int64_t channels, const GroupNormOptions& options = {});

  Tensor operator()(const Tensor& x) const;
  Parts parts() const override { return {{"weight", weight}, {"bias", bias}}; }

  std::optional<Variable> weight;
  std::optional<Variable> bias;

 private:
  int64_t groups_;
  double eps_;
};

/// The axes to normalise over: the size of the last axis, `768`, or the sizes of the last few axes, `{3, 32}`.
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
struct LayerNorm : detail::BuiltInLayer {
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
  std::optional<double> eps = {};  ///< The default is that of `rms_norm`.
  bool elementwise_affine = true;
  DType dtype = default_dtype();
};

/// Divides by the root mean square over the last axes, and then scales.
struct RMSNorm : detail::BuiltInLayer {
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
