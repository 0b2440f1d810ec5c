// The values that layers start from. Each function throws in the name of `layer`.
#pragma once

#include <optional>
#include <string_view>

#include "reel/core/variable.h"

namespace reel::nn {

/// The spec of a parameter on the default device.
TensorSpec checked_spec(std::string_view layer, const Shape& shape, DType dtype);

/// A weight of shape [out, ...], uniform within 1 / sqrt(fan in), as in PyTorch.
Variable initial_weight(std::string_view layer, const Shape& shape, DType dtype);

/// The bias for such a weight, if one is wanted, from the same range. Its size is `out` unless one is given.
std::optional<Variable> initial_bias(const Variable& weight, bool wanted, std::optional<int64_t> size = {});

Variable initial_constant(std::string_view layer, const Shape& shape, double value, DType dtype,
                          VariableOptions options = {});

/// The value of an optional bias, or an undefined tensor.
inline Tensor value_if_any(const std::optional<Variable>& bias) { return bias ? bias->value() : Tensor(); }

}  // namespace reel::nn
