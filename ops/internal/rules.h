// Forward-mode rules and vmap rules that many ops share, and helpers for writing others.
#pragma once

#include "reel/core/dispatch.h"
#include "reel/core/op.h"

namespace reel {

/// A new tensor with the values of `x`, made by an op that every interceptor sees. If one tensor is used in several
/// places, an alias for each place gives that place its own derivative.
Tensor alias(const Tensor& x);

/// Zeros with the shape, dtype and device of `spec`. They are one broadcast element, and so take no memory.
Tensor repeated_zero(const TensorSpec& spec);

/// `a + b`, where an undefined tensor stands for zero.
Tensor add_defined(Tensor a, Tensor b);

namespace tangents {

/// An input's tangent, or zeros if it has none.
Tensor or_zeros(const Jvp& j, size_t input);

/// The rule of an op that is linear in all its floating-point inputs together, as concat is.
Tensors linear(const Jvp& j);

/// The rule of an op that is linear in each of its first two inputs separately, as matmul is.
Tensors bilinear(const Jvp& j);

}  // namespace tangents

namespace batching {

/// `shape` with the axis of examples, of `size`, in front.
Shape with_examples(int64_t size, Shape shape);

/// An input with the axis of examples. An input that all examples share is broadcast along that axis.
Tensor stacked(const Batch& b, size_t input);

/// All the inputs, each with the axis of examples.
Tensors stacked(const Batch& b);

/// An input, reshaped so that it broadcasts against inputs whose examples have `ndim` axes.
Tensor aligned(const Batch& b, size_t input, int64_t ndim);

/// Merges the axis of examples into the examples' own `axis`, as its outer part.
Tensor merged(const Tensor& x, int64_t axis = 0);

/// Undoes `merged`, for `size` examples of `shape`.
Tensor unmerged(const Tensor& x, int64_t size, const Shape& shape, int64_t axis = 0);

/// Undoes `merged` on the first axis of each of a call's results.
Tensors unmerged(const Batch& b, Tensors results);

/// The rule of an op that takes any number of leading batch axes.
Tensors over_leading_axes(const Batch& b);

/// The rule of an op whose inputs and outputs all have exactly one leading batch axis.
Tensors over_first_axis(const Batch& b);

/// The rule of an op that works along one axis, which is its first attribute.
Tensors along_axis(const Batch& b);

/// The rule of an op with ReduceAttrs.
Tensors reduction(const Batch& b);

}  // namespace batching
}  // namespace reel
