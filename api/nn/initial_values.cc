#include "reel/nn/initial_values.h"

#include <cmath>

#include "reel/core/fail.h"
#include "reel/ops/creation.h"
#include "reel/ops/random.h"

namespace reel::nn {
namespace {

Variable uniform_for(const TensorSpec& weight, const Shape& shape) {
  const int64_t fan_in = weight.size() == 0 ? 0 : weight.size() / weight.shape[0];
  const double bound = fan_in == 0 ? 0 : 1 / std::sqrt(static_cast<double>(fan_in));
  return Variable(random::uniform(shape, -bound, bound, weight.dtype, weight.device));
}

}  // namespace

TensorSpec checked_spec(std::string_view layer, const Shape& shape, DType dtype) {
  if (!is_floating(dtype)) fail("{}: the dtype is {}, but must be floating-point", layer, dtype);
  return TensorSpec::row_major(layer, shape, dtype, default_device());
}

Variable initial_weight(std::string_view layer, const Shape& shape, DType dtype) {
  return uniform_for(checked_spec(layer, shape, dtype), shape);
}

std::optional<Variable> initial_bias(const Variable& weight, bool wanted, std::optional<int64_t> size) {
  if (!wanted) return std::nullopt;
  return uniform_for(weight.spec(), {size.value_or(weight.shape()[0])});
}

Variable initial_constant(std::string_view layer, const Shape& shape, double value, DType dtype,
                          VariableOptions options) {
  return Variable(full(checked_spec(layer, shape, dtype).shape, value, dtype), options);
}

}  // namespace reel::nn
