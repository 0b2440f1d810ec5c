// Ops that rearrange a tensor without touching its elements. Their results are views, which share the tensor's memory.
#pragma once

#include <concepts>

#include "reel/core/mistakes.h"
#include "reel/core/tensor.h"
#include "reel/ops/axes.h"

#pragma GCC visibility push(default)

namespace reel {

/// One size may be -1, and is then inferred. The result is a copy only if no strides can express the new shape.
Tensor reshape(const Tensor& x, const Shape& shape);

template <std::integral Size, std::integral... Rest>
REEL_MISTAKE("a shape goes in braces: write `reshape(x, {2, 3})`, or `reshape(x, {-1})` for a vector")
Tensor reshape(const Tensor& x, Size size, Rest... rest);

/// Merges the axes from `first` to `last` into one.
Tensor flatten(const Tensor& x, int64_t first = 0, int64_t last = -1);

/// Inserts an axis of size 1.
Tensor expand_dims(const Tensor& x, int64_t axis);

/// Removes the given axes, which must have size 1. By default, removes every axis of size 1.
Tensor squeeze(const Tensor& x, const Axes& axes = {});

/// Reverses the order of the axes.
Tensor transpose(const Tensor& x);

/// Permutes the axes, as PyTorch's `permute` does: axis `i` of the result is axis `axes[i]` of `x`.
Tensor transpose(const Tensor& x, const Shape& axes);

/// Exchanges two axes, as PyTorch's `transpose` does.
Tensor swapaxes(const Tensor& x, int64_t first, int64_t second);

/// Exchanges the last two axes.
Tensor matrix_transpose(const Tensor& x);

/// Repeats `x` to a larger shape without copying, as PyTorch's `expand` does.
Tensor broadcast_to(const Tensor& x, const Shape& shape);

/// The values of `x`, through which no gradient flows. This is PyTorch's `detach`.
Tensor stop_gradient(const Tensor& x);

/// The values of `x`, stored in row-major order. This is `x` itself if it is already stored so, and otherwise a copy.
Tensor contiguous(const Tensor& x);

}  // namespace reel

#pragma GCC visibility pop
