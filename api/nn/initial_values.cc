#include "reel/nn/initial_values.h"

#include <cmath>

#include "reel/core/fail.h"
#include "reel/nn/module.h"
#include "reel/ops/creation.h"
#include "reel/ops/random.h"

namespace reel::nn {
namespace {

Variable uniform_for(const TensorSpec& weight, const Shape& shape) {
  const int64_t fan_in = weight.size() == 0 ? 0 : weight.size() / weight.shape[0];
  const double bound = fan_in == 0 ? 0 : 1 / std::sqrt(static_cast<double>(fan_in));
  return initial_uniform(TensorSpec::row_major("Variable", shape, weight.dtype, weight.device), bound);
}

const Mode& skipping() {
  static const auto& mode = *new Mode("skip initialization", 0);  // Never destroyed, so that it works at exit.
  return mode;
}

}  // namespace

SkipInitialization::SkipInitialization() : scope_(skipping(), 1) {}

bool skips_initialization() { return skipping().scope_depth() > 0; }

Variable initial_random(const TensorSpec& spec, const std::function<Tensor()>& draw) {
  return skips_initialization() ? Variable::without_value(spec.shape, spec.dtype, spec.device) : Variable(draw());
}

Variable initial_uniform(const TensorSpec& spec, double bound) {
  return initial_random(spec, [&] { return random::uniform(spec.shape, -bound, bound, spec.dtype, spec.device); });
}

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
