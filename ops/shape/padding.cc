// `pad`, one axis at a time.

#include <algorithm>
#include <cmath>

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/manipulation.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

// `x` between two tensors that broadcast to its margins.
Tensor between(const Tensor& first, const Tensor& x, const Tensor& last, int64_t axis, PadWidth width) {
  const auto margin = [&](const Tensor& values, int64_t size) {
    return broadcast_to(values, with_size(x.shape(), axis, size));
  };
  return concat({margin(first, width.before), x, margin(last, width.after)}, axis);
}

Tensor with_constant(const Tensor& x, int64_t axis, PadWidth width, Scalar value) {
  const int64_t size = x.shape()[axis];
  if (value.real() == 0 && !std::signbit(value.real()) && size > 0) {
    // Unlike a concatenation that starts with a constant, this keeps the layout of `x`.
    return dispatch_one(prim::slice_backward, {&x},
                        SliceAttrs{axis, width.before + size + width.after, width.before, size, 1});
  }
  const Tensor constant = full({}, value, x.dtype(), x.device());
  return between(constant, x, constant, axis, width);
}

Tensor with_edges(const Tensor& x, int64_t axis, PadWidth width) {
  return between(slice(x, axis, Slice(0, 1)), x, slice(x, axis, Slice(-1, {})), axis, width);
}

Tensor with_reflections(const Tensor& x, int64_t axis, PadWidth width) {
  const int64_t size = x.shape()[axis];
  if (size == 1) return with_edges(x, axis, width);
  const auto backwards = [&](int64_t start, int64_t stop) { return slice(x, axis, Slice(start, stop, -1)); };
  if (width.before < size && width.after < size) {
    return concat({backwards(width.before, 0), x, backwards(-2, -2 - width.after)}, axis);
  }
  // Wider margins repeat the way there and back.
  const int64_t period = 2 * size - 2;
  const int64_t start = period - width.before % period;
  const int64_t stop = start + width.before + size + width.after;
  Shape repetitions(x.shape().size(), 1);
  repetitions[axis] = stop / period + 1;
  return slice(tile(concat({x, backwards(-2, 0)}, axis), repetitions), axis, Slice(start, stop));
}

void check_width(const TensorSpec& x, int64_t axis, PadWidth width, PadMode mode) {
  constexpr int64_t largest = int64_t{1} << 60;  // Keeps sums of widths and sizes from overflowing.
  if (std::min(width.before, width.after) < 0 || std::max({width.before, width.after, x.shape[axis]}) > largest) {
    fail("pad: the widths for axis {} of {} are {} and {}, but must be from 0 to 2^60; to crop, use slice", axis, x,
         width.before, width.after);
  }
  if (mode != PadMode::constant && x.shape[axis] == 0 && width.before + width.after > 0) {
    fail("pad: axis {} of {} is empty, so only a constant can pad it", axis, x);
  }
}

}  // namespace

Tensor pad(const Tensor& x, const std::vector<PadWidth>& widths, const PadOptions& options) {
  if (widths.size() != 1 && widths.size() != x.shape().size()) {
    fail("pad: there are {} pairs of widths for {}; give one for each axis, or one for all", widths.size(), x.spec());
  }
  if (!options.value.fits(x.dtype())) fail("pad: {} does not fit {}", options.value.real(), x.dtype());
  Tensor result = x;
  for (int64_t axis = 0; axis < x.ndim(); ++axis) {
    const PadWidth width = widths[widths.size() == 1 ? 0 : static_cast<size_t>(axis)];
    check_width(x.spec(), axis, width, options.mode);
    if (width.before + width.after == 0) continue;
    switch (options.mode) {
      case PadMode::constant: result = with_constant(result, axis, width, options.value); break;
      case PadMode::reflect: result = with_reflections(result, axis, width); break;
      case PadMode::edge: result = with_edges(result, axis, width); break;
    }
  }
  return result;
}

}  // namespace reel
