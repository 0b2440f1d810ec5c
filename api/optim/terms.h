// Terms that occur in the update formulas of several optimizers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "reel/core/interceptor.h"
#include "reel/core/tensor_memory.h"
#include "reel/ops/arithmetic.h"
#include "reel/optim/optimizer.h"

namespace reel::optim {

/// `vector[i]`, without the cost of indexing where no interceptor has to see it.
inline Tensor element(const Tensor& vector, size_t i) {
  if (Interceptor::any_active()) return vector[i];
  return make_view(vector, {.dtype = vector.dtype(), .device = vector.device()},
                   static_cast<int64_t>(i) * vector.strides()[0]);
}

/// `gradient + weight_decay * parameter`, in the dtype of the parameter's slots.
inline Tensor with_weight_decay(const Tensor& gradient, const Variable& parameter, double weight_decay) {
  const DType dtype = compute_dtype(parameter.dtype());
  if (weight_decay == 0) return gradient.astype(dtype);
  return weight_decay * parameter.value().astype(dtype) + gradient.astype(dtype);
}

template <class Options>
std::vector<Options> options_of(const std::vector<Group<Options>>& groups) {
  std::vector<Options> options(groups.size());
  std::ranges::transform(groups, options.begin(), &Group<Options>::options);
  return options;
}

template <class Options>
std::vector<Group<Options>> one_group(std::vector<Variable> parameters, const Options& options) {
  return {{std::move(parameters), options}};
}

}  // namespace reel::optim
