// Pieces that the formulas of several optimizers share.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "reel/optim/optimizer.h"

namespace reel::optim {

/// `vector[i]`, without the cost of indexing where no interceptor has to see it.
Tensor element(const Tensor& vector, size_t i);

/// `gradient + weight_decay * parameter`, in the dtype of the parameter's slots.
Tensor with_weight_decay(const Tensor& gradient, const Variable& parameter, double weight_decay);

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
