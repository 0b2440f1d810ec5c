// Writing a value into slices of a tensor by one strided copy, where a scatter would need an index for each element.
#pragma once

#include <span>

#include "reel/core/op.h"
#include "reel/ops/internal/primitives.h"

namespace reel {

/// Returns `x` with `value` at one range of each axis. It is no primitive, so it must not reach a graph or vmap.
Tensor write_strided(const Tensor& x, std::span<const SliceAttrs> ranges, const Tensor& value, Positions donated = {});

}  // namespace reel
