// The rules for forward mode and for vmap that many ops share, and the steps that other such rules are made of.
#pragma once

#include "reel/core/dispatch.h"
#include "reel/core/op.h"

namespace reel {

/// The same values as a new tensor, which every interceptor has seen being made. Where one tensor stands in several
/// places, this gives each place a derivative of its own.
Tensor alias(const Tensor& x);

/// Zeros like `spec`, which take no memory.
Tensor repeated_zero(const TensorSpec& spec);

/// `a + b`, where an undefined tensor stands for zero.
Tensor add_defined(Tensor a, Tensor b);

namespace tangents {

/// An input's tangent, or zeros.
Tensor or_zeros(const Jvp& j, size_t input);

/// The rule of an op that is linear in all its floating-point inputs together; and of one that is linear in each of its
/// first two.
Tensors linear(const Jvp& j);
Tensors bilinear(const Jvp& j);

}  // namespace tangents

namespace batching {

/// `shape` after an axis of `size`.
Shape with_examples(int64_t size, Shape shape);

/// An input with the axis of examples, which is broadcast if it has none; and all inputs so.
Tensor stacked(const Batch& b, size_t input);
Tensors stacked(const Batch& b);

/// An input that broadcasts against others whose examples have `ndim` axes.
Tensor aligned(const Batch& b, size_t input, int64_t ndim);

/// Makes the axis of examples the outer part of the examples' `axis`; and takes it out again, for examples of `shape`.
Tensor merged(const Tensor& x, int64_t axis = 0);
Tensor unmerged(const Tensor& x, int64_t size, const Shape& shape, int64_t axis = 0);

/// Takes it out of the first axis of each of a call's results.
Tensors unmerged(const Batch& b, Tensors results);

/// The rule of an op that takes any number of leading axes; of one that takes one; and of one whose first attribute is
/// the only axis that it works along.
Tensors over_leading_axes(const Batch& b);
Tensors over_first_axis(const Batch& b);
Tensors along_axis(const Batch& b);

/// The rule of an op with ReduceAttrs.
Tensors reduction(const Batch& b);

}  // namespace batching
}  // namespace reel
