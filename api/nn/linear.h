// The fully connected layer.
#pragma once

#include <optional>

#include "reel/core/default_dtype.h"
#include "reel/nn/module.h"

#pragma GCC visibility push(default)

namespace reel::nn {

struct LinearOptions {
  bool bias = true;
  DType dtype = default_dtype();
};

/// Computes `x @ weight^T + bias`, which maps the last axis from `in_features` to `out_features`. The weight and the
/// bias are initialised as in PyTorch. The member `weight` is [out_features, in_features].
struct Linear : detail::MatrixLayer {
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});

  Tensor operator()(const Tensor& x) const;
  Parts parts() const override {
    return {{"weight", weight}, {"weight_ranges", weight_ranges}, {"weight_format", weight_format}, {"bias", bias}};
  }

  std::optional<Variable> bias;
};

}  // namespace reel::nn

#pragma GCC visibility pop
