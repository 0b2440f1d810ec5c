#include "reel/nn/normalization.h"

#include "reel/core/fail.h"
#include "reel/nn/batch_statistics.h"
#include "reel/nn/initial_values.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/manipulation.h"
#include "reel/ops/normalization.h"
#include "reel/ops/reduction.h"
#include "reel/ops/spatial/sweep.h"
#include "reel/ops/view.h"

namespace reel::nn {
namespace {

std::optional<Variable> constant_if(bool wanted, std::string_view layer, const Shape& shape, double value, DType dtype,
                                    VariableOptions options = {}) {
  checked_spec(layer, shape, dtype);
  return wanted ? std::optional(initial_constant(layer, shape, value, dtype, options)) : std::nullopt;
}

}  // namespace

ChannelNorm::ChannelNorm(int rank, int64_t channels, const BatchNormOptions& options, bool per_example)
    : rank_(rank), channels_(channels), options_(options), per_example_(per_example) {
  if (const double momentum = options.momentum.value_or(0); !(momentum >= 0 && momentum <= 1)) {
    fail("{}: the momentum is {}, but must be from 0 to 1", name(), momentum);
  }
  weight = constant_if(options.affine, name(), {channels}, 1, options.dtype);
  bias = constant_if(options.affine, name(), {channels}, 0, options.dtype);
  if (!options.track_running_stats) return;
  running_mean = initial_constant(name(), {channels}, 0, options.dtype, {.trainable = false});
  running_var = initial_constant(name(), {channels}, 1, options.dtype, {.trainable = false});
  num_batches_tracked = Variable(tensor(0));
}

ChannelNorm::ChannelNorm(int rank, int64_t channels, const InstanceNormOptions& options)
    : ChannelNorm(rank, channels,
                  {options.eps, options.momentum, options.affine, options.track_running_stats, options.dtype}, true) {}

std::string ChannelNorm::name() const { return message("{}Norm{}d", per_example_ ? "Instance" : "Batch", rank_); }

Parts ChannelNorm::parts() const {
  return {{"weight", weight},
          {"bias", bias},
          {"running_mean", running_mean},
          {"running_var", running_var},
          {"num_batches_tracked", num_batches_tracked}};
}

Tensor ChannelNorm::operator()(const Tensor& x) const try {
  const bool lacks_axis = x.ndim() == rank_ + 1 && (per_example_ || rank_ == 1);
  const bool unbatched = lacks_axis && per_example_;
  if ((x.ndim() != rank_ + 2 && !lacks_axis) || x.shape()[unbatched ? 0 : 1] != channels_) {
    fail("{}: the input is {}, but must be [batch, {}, {}]", name(), x.spec(), channels_, spatial::axis_names(rank_));
  }
  return unbatched ? squeeze(normalize(expand_dims(x, 0)), 0) : normalize(x);
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, name(), weight);
}

Tensor ChannelNorm::normalize(const Tensor& x) const {
  NormOptions norm{.weight = value_if_any(weight), .bias = value_if_any(bias), .eps = options_.eps};
  if (running_mean && !is_training()) return batch_norm(x, *running_mean, *running_var, norm);

  if (const auto shared = per_example_ || x.size() == 0 ? std::nullopt : SharedStatistics::normalize(x, norm)) {
    if (running_mean) track(shared->mean, shared->unbiased_variance);
    return shared->output;
  }

  // Instance norm is batch norm on a single example that has the channels of all examples.
  Tensor input = x;
  if (per_example_) {
    input = expand_dims(flatten(x, 0, 1), 0);
    for (Tensor* each : {&norm.weight, &norm.bias}) {
      if (each->defined()) *each = tile(*each, {x.shape()[0]});
    }
  }
  const auto count = static_cast<double>(input.size() == 0 ? 0 : input.size() / input.shape()[1]);
  if (count < 2) {
    fail("{}: statistics need at least 2 values for each channel, but the input is {}{}", name(), x.spec(),
         running_mean ? "; to evaluate, call eval()" : "");
  }
  const auto [output, means, variances] = batch_norm(input, norm);
  const auto of_batch = [&](const Tensor& each) {
    return per_example_ ? mean(reshape(each, {-1, channels_}), 0) : each;
  };
  if (running_mean) track(of_batch(means), of_batch(variances) * (count / (count - 1)));
  return per_example_ ? reshape(output, x.shape()) : output;
}

void ChannelNorm::track(const Tensor& mean, const Tensor& variance) const {
  if (!per_example_) num_batches_tracked->assign_add(1);  // PyTorch's InstanceNorm does not count either.
  const auto blend = [&](const Variable& running, const Tensor& current) {
    const std::optional<double> share = options_.momentum;
    const Tensor next =
        share ? (1 - *share) * running + *share * current : running + (current - running) / *num_batches_tracked;
    running.assign(next.astype(running.dtype()));
  };
  blend(*running_mean, mean);
  blend(*running_var, variance);
}

GroupNorm::GroupNorm(int64_t groups, int64_t channels, const GroupNormOptions& options)
    : weight(constant_if(options.affine, "GroupNorm", {channels}, 1, options.dtype)),
      bias(constant_if(options.affine, "GroupNorm", {channels}, 0, options.dtype)),
      groups_(groups),
      eps_(options.eps) {
  if (groups < 1 || channels % groups != 0)
    fail("GroupNorm: cannot split {} channels into {} groups", channels, groups);
}

Tensor GroupNorm::operator()(const Tensor& x) const try {
  return group_norm(x, groups_, {.weight = value_if_any(weight), .bias = value_if_any(bias), .eps = eps_});
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, "GroupNorm", weight);
}

LayerNorm::LayerNorm(const NormalizedShape& normalized_shape, const LayerNormOptions& options)
    : shape_(normalized_shape.sizes), eps_(options.eps) {
  weight = constant_if(options.elementwise_affine, "LayerNorm", shape_, 1, options.dtype);
  bias = constant_if(options.elementwise_affine && options.bias, "LayerNorm", shape_, 0, options.dtype);
}

Tensor LayerNorm::operator()(const Tensor& x) const try {
  return layer_norm(x, shape_, {.weight = value_if_any(weight), .bias = value_if_any(bias), .eps = eps_});
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, "LayerNorm", weight);
}

RMSNorm::RMSNorm(const NormalizedShape& normalized_shape, const RMSNormOptions& options)
    : weight(constant_if(options.elementwise_affine, "RMSNorm", normalized_shape.sizes, 1, options.dtype)),
      shape_(normalized_shape.sizes),
      eps_(options.eps) {}

Tensor RMSNorm::operator()(const Tensor& x) const try {
  return rms_norm(x, shape_, {.weight = value_if_any(weight), .eps = eps_});
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, "RMSNorm", weight);
}

}  // namespace reel::nn
