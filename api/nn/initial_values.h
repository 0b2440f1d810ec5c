// The initial values of layers' parameters. Error messages begin with `layer`.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "reel/core/variable.h"

namespace reel::nn {

/// The spec of a parameter on the default device. Throws for a bad shape, or a dtype that is not floating-point.
TensorSpec checked_spec(std::string_view layer, const Shape& shape, DType dtype);

/// Whether a SkipInitialization lives on this thread.
bool skips_initialization();

/// A parameter with the values that `draw` returns, or under SkipInitialization, without values.
Variable initial_random(const TensorSpec& spec, const std::function<Tensor()>& draw);

/// A parameter that is uniform from `-bound` to `bound`.
Variable initial_uniform(const TensorSpec& spec, double bound);

/// A weight of shape [out, ...], uniform within 1 / sqrt(fan in), as in PyTorch.
Variable initial_weight(std::string_view layer, const Shape& shape, DType dtype);

/// The bias for a weight, if it is wanted, drawn from the same range as the weight. By default its size is `out`.
std::optional<Variable> initial_bias(const Variable& weight, bool wanted, std::optional<int64_t> size = {});

Variable initial_constant(std::string_view layer, const Shape& shape, double value, DType dtype,
                          VariableOptions options = {});

/// The value of an optional bias, or an undefined tensor.
inline Tensor value_if_any(const std::optional<Variable>& bias) { return bias ? bias->value() : Tensor(); }

}  // namespace reel::nn
