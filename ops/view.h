// Ops that rearrange a tensor without touching its elements. Their results share its memory.
#pragma once

#include "reel/core/tensor.h"
#include "reel/ops/axes.h"

#pragma GCC visibility push(default)

namespace reel {

/// One size may be -1, and is then worked out. It copies only where no strides can express the result.
Tensor reshape(const Tensor& x, const Shape& shape);

/// Merges the axes from `first` to `last` into one.
Tensor flatten(const Tensor& x, int64_t first = 0, int64_t last = -1);

/// Inserts an axis of size 1; and removes the given axes of size 1, or all such axes.
Tensor expand_dims(const Tensor& x, int64_t axis);
Tensor squeeze(const Tensor& x, const Axes& axes = {});

/// Reverses the axes; or makes axis `i` of the result axis `axes[i]` of `x`.
Tensor transpose(const Tensor& x);
Tensor transpose(const Tensor& x, const Shape& axes);

/// Exchanges two axes; and the last two.
Tensor swapaxes(const Tensor& x, int64_t first, int64_t second);
Tensor matrix_transpose(const Tensor& x);

Tensor broadcast_to(const Tensor& x, const Shape& shape);

/// The same values, as a constant to every tape.
Tensor stop_gradient(const Tensor& x);

/// The same values in row-major memory: `x` itself if it already lies so, and otherwise a copy.
Tensor contiguous(const Tensor& x);

}  // namespace reel

#pragma GCC visibility pop
