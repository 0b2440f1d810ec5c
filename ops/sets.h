// Tensors as sets of values. A NaN equals nothing, so every NaN counts as a distinct value.
#pragma once

#include <tuple>

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel {

struct UniqueCountsResult {
  Tensor values, counts;
  auto fields() { return std::tie(values, counts); }
};

struct UniqueInverseResult {
  Tensor values, inverse_indices;
  auto fields() { return std::tie(values, inverse_indices); }
};

struct UniqueAllResult {
  Tensor values;           ///< The distinct elements, ascending. A value's gradient goes to its first occurrence.
  Tensor indices;          ///< Where each value first occurs in the flattened input.
  Tensor inverse_indices;  ///< For each element of the input, its position in `values`. It has the input's shape.
  Tensor counts;           ///< How often each value occurs.
  auto fields() { return std::tie(values, indices, inverse_indices, counts); }
};

/// The distinct elements of `x`. Their number depends on data. The indices and the counts are i64.
Tensor unique_values(const Tensor& x);
UniqueCountsResult unique_counts(const Tensor& x);
UniqueInverseResult unique_inverse(const Tensor& x);
UniqueAllResult unique_all(const Tensor& x);

/// Whether each element of `x` is among `members`, which may have any shape.
Tensor isin(const Tensor& x, const Tensor& members);

}  // namespace reel

#pragma GCC visibility pop
