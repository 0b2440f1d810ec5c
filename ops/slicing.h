// Cutting tensors along an axis, and joining them.
#pragma once

#include <vector>

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel {

/// A view of part of one axis. Bounds beyond the ends are clipped, as in Python.
Tensor slice(const Tensor& x, int64_t axis, const Slice& range);

/// Joins tensors along an existing axis. Their dtypes are promoted.
Tensor concat(const std::vector<Tensor>& parts, int64_t axis = 0);

/// Joins tensors of one shape along a new axis. Their dtypes are promoted.
Tensor stack(const std::vector<Tensor>& parts, int64_t axis = 0);

}  // namespace reel

#pragma GCC visibility pop
