// Tensors of positions: checking those that a user gives, and finding those where a mask holds.
#pragma once

#include <optional>
#include <string_view>

#include "reel/core/tensor.h"

namespace reel {

/// Integers as i64. Any other dtype is an error.
Tensor as_indices(std::string_view caller, const Tensor& indices);

/// The same for numbers of classes or segments, which do not count from the end: a scatter refuses a negative one.
Tensor as_labels(std::string_view caller, const Tensor& labels, int64_t count);

/// Whether the values can be read at once; and, of such integers, the first that is not in [low, high).
bool is_on_host(const Tensor& x);
std::optional<int64_t> find_outside(const Tensor& integers, int64_t low, int64_t high);

/// For a function whose result's shape depends on the values of `x`: throws, with the remedy, at a placeholder.
void require_known(std::string_view caller, const Tensor& x, std::string_view remedy);

/// The row-major positions of the elements that are not zero. `x` is no placeholder, and so neither is the result.
Tensor nonzero_positions(const Tensor& x);

}  // namespace reel
