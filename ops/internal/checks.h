// Argument checks that several families of ops share. Their errors start with `caller`, the public function's name.
#pragma once

#include <optional>
#include <string_view>

#include "reel/core/op.h"
#include "reel/ops/axes.h"
#include "reel/ops/internal/primitives.h"

namespace reel {

// Axes and shapes.

/// Checks `axis`, and returns it counted from the start. `added` is the number of axes that the op adds to `x`.
int64_t resolve_axis(std::string_view caller, int64_t axis, const TensorSpec& x, int64_t added = 0);

/// Checks that `axes` are distinct axes of `x`, and returns them as a set.
AxisSet resolve_axes(std::string_view caller, const Axes& axes, const TensorSpec& x);

/// Replaces a -1 in `shape` with the size that gives `count` elements. Returns nothing if the shape cannot have exactly
/// that many.
std::optional<Shape> resolve_shape(Shape shape, int64_t count);

/// The shape that both shapes broadcast to, if there is one.
std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b);
inline bool broadcasts_to(const Shape& from, const Shape& to) { return broadcast_shapes(from, to) == to; }

/// Throws unless `x` has exactly this shape. The message calls `x` by its `role`, such as "bias".
void require_shape(std::string_view caller, std::string_view role, const TensorSpec& x, const Shape& shape);

// Dtypes.

void require_floating(std::string_view caller, const TensorSpec& x);
void require_same_dtype(std::string_view caller, const TensorSpec& a, const TensorSpec& b);

/// Whether promote_types accepts the pair. It refuses only u64 with a signed integer dtype.
constexpr bool can_promote(DType a, DType b) {
  if (!is_integer(a) || !is_integer(b) || is_unsigned_integer(a) == is_unsigned_integer(b)) return true;
  return detail::holds(DType::i64, a) && detail::holds(DType::i64, b);
}

/// promote_types, with an error that names `caller`.
DType promoted(std::string_view caller, DType a, DType b);

/// The shape rule of an op whose first input is floating-point, and whose result has that input's shape and dtype.
Specs like_floating_input(const Call& call);

// The parts that an op's `check` is made of. Their errors start with the op's name.

/// Input `i` must have the shape and the dtype of `expected`.
void require_input(const Call& call, size_t i, const TensorSpec& expected);

/// Input `i` must have from `least` to `most` axes.
void require_ndim(const Call& call, size_t i, int64_t least, int64_t most);

/// The first input must have this axis. A negative axis is an error.
void require_axis(const Call& call, int64_t axis);

/// For a backward op, whose input 0 is a gradient. The forward op must accept `inputs` with the same attributes, and
/// its first output must have the gradient's shape and dtype. Returns the specs of the forward op's outputs.
Specs require_forward(const Call& call, const Op& forward, const Specs& inputs);

/// The `check` of an op with ReduceAttrs.
void check_reduction(const Call& call);

}  // namespace reel
