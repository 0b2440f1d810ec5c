// Checks of arguments that several families of ops share. Each throws in the name of `caller`.
#pragma once

#include <optional>
#include <string_view>

#include "reel/core/op.h"
#include "reel/ops/axes.h"
#include "reel/ops/internal/primitives.h"

namespace reel {

/// `axis` counted from the start, among the axes of `x` and `added` new ones.
int64_t resolve_axis(std::string_view caller, int64_t axis, const TensorSpec& x, int64_t added = 0);
AxisSet resolve_axes(std::string_view caller, const Axes& axes, const TensorSpec& x);

/// `shape` with its -1, if it has one, worked out, or nothing if it cannot hold exactly `count` elements.
std::optional<Shape> resolve_shape(Shape shape, int64_t count);

/// The shape that both broadcast to, if there is one.
std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b);
inline bool broadcasts_to(const Shape& from, const Shape& to) { return broadcast_shapes(from, to) == to; }

void require_floating(std::string_view caller, const TensorSpec& x);
void require_same_dtype(std::string_view caller, const TensorSpec& a, const TensorSpec& b);

/// `x`, which a message calls `role`, must have exactly this shape.
void require_shape(std::string_view caller, std::string_view role, const TensorSpec& x, const Shape& shape);

/// The shape rule of an op whose result is like its first input, which is floating-point.
Specs like_floating_input(const Call& call);

// The parts that an op's `check` is made of. Their errors start with the op's name.

/// Input `i` must have the shape and the dtype of `expected`.
void require_input(const Call& call, size_t i, const TensorSpec& expected);

/// Input `i` must have from `least` to `most` axes.
void require_ndim(const Call& call, size_t i, int64_t least, int64_t most);

/// The first input must have this axis, which does not count from the end.
void require_axis(const Call& call, int64_t axis);

/// For a backward op, whose input 0 is a gradient: the forward op must accept `inputs` with the same attributes, and
/// its first output must be like that gradient. Returns the specs of the forward op's outputs.
Specs require_forward(const Call& call, const Op& forward, const Specs& inputs);

/// The `check` of an op with ReduceAttrs.
void check_reduction(const Call& call);

}  // namespace reel
