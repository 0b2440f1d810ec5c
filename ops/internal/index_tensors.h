// Tensors of positions: checks of those that a user gives, and the positions at which a mask is true.
#pragma once

#include <optional>
#include <string_view>

#include "reel/core/tensor.h"

namespace reel {

/// Converts integers to i64, and throws for any other dtype. A u64 of 2^63 or more never wraps to a negative index. On
/// the host it is an error at once. Elsewhere it becomes 2^63 - 1, which the kernel then reports as out of range.
Tensor as_indices(std::string_view caller, const Tensor& indices);

/// Like as_indices, for labels from 0 to `count - 1`, such as classes or segments. Labels do not count from the end.
/// On the host, a label out of range is an error at once. Elsewhere, pass the labels to a gather or a scatter whose
/// attributes set `labels`, so that its kernel refuses a bad label.
Tensor as_labels(std::string_view caller, const Tensor& labels, int64_t count);

/// Whether the values can be read at once: the tensor is on the CPU, and is not a placeholder of trace or vmap.
bool is_on_host(const Tensor& x);

/// The first of the integers that is not in [low, high). They must be on the host, and fit i64.
std::optional<int64_t> find_outside(const Tensor& integers, int64_t low, int64_t high);

/// For a function whose result's shape depends on the values of `x`. Throws if `x` is a placeholder, and suggests
/// `remedy`.
void require_known(std::string_view caller, const Tensor& x, std::string_view remedy);

/// The row-major positions of the elements that are not zero. `x` must not be a placeholder, and the result is not one.
Tensor nonzero_positions(const Tensor& x);

}  // namespace reel
