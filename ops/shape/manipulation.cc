#include "reel/ops/manipulation.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

Tensor rolled(const Tensor& x, int64_t shift, int64_t axis) {
  const int64_t size = x.shape()[axis];
  if (size == 0 || shift % size == 0) return x;
  const int64_t cut = -(shift % size);
  return concat({slice(x, axis, Slice(cut, {})), slice(x, axis, Slice(0, cut))}, axis);
}

struct Range {
  int64_t start;
  int64_t stop;
};

std::vector<Tensor> cut(const Tensor& x, int64_t axis, std::span<const Range> ranges) {
  std::vector<Tensor> views;
  for (const auto& [start, stop] : ranges) views.push_back(slice(x, axis, Slice(start, stop)));
  return views;
}

std::vector<Tensor> cut_evenly(std::string_view caller, const Tensor& x, int64_t axis, int64_t count, int64_t size) {
  // An empty or broadcast tensor can have more parts than memory can list.
  if (count > (int64_t{1} << 24)) fail("{}: cannot cut {} into {} tensors: the limit is 2^24", caller, x.spec(), count);
  std::vector<Range> ranges;
  ranges.reserve(static_cast<size_t>(count));
  for (int64_t i = 0; i < count; ++i) ranges.push_back({i * size, (i + 1) * size});
  return cut(x, axis, ranges);
}

// Padding, which is done one axis at a time.

// Joins `first`, `x` and `last` along `axis`. `first` and `last` are broadcast to the widths of the padding.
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
  // Padding wider than the axis repeats one period: the axis forwards, and then backwards.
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

Tensor flip(const Tensor& x, const Axes& axes) {
  const AxisSet set = resolve_axes("flip", axes, x.spec());
  Tensor result = x;
  for (int64_t axis = 0; axis < x.ndim(); ++axis) {
    if (set.has(axis)) result = slice(result, axis, Slice({}, {}, -1));
  }
  return result;
}

Tensor roll(const Tensor& x, int64_t shift, const Axes& axes) {
  const std::optional<Shape>& list = axes.list();
  return list ? roll(x, Shape(list->size(), shift), *list) : reshape(rolled(flatten(x), shift, 0), x.shape());
}

Tensor roll(const Tensor& x, const Shape& shifts, const Shape& axes) {
  if (shifts.size() != axes.size()) fail("roll: the shifts {} do not pair up with the axes {}", shifts, axes);
  Tensor result = x;
  for (int64_t i = 0; i < axes.ndim(); ++i) result = rolled(result, shifts[i], resolve_axis("roll", axes[i], x.spec()));
  return result;
}

Tensor tile(const Tensor& x, const Shape& repetitions) {
  // A new axis is inserted before each repeated axis. It is broadcast, and then the two are merged.
  Shape spaced, repeated, merged;
  for (int64_t axis = -std::max(x.ndim(), repetitions.ndim()); axis < 0; ++axis) {
    const int64_t size = axis < -x.ndim() ? 1 : x.shape()[axis];
    const int64_t count = axis < -repetitions.ndim() ? 1 : repetitions[axis];
    if (count < 0 || __builtin_mul_overflow(size, count, &merged.emplace_back())) {
      fail("tile: cannot repeat {} {} times", x.spec(), repetitions);
    }
    if (count != 1) {
      spaced.push_back(1);
      repeated.push_back(count);
    }
    if (size != 1) {
      spaced.push_back(size);
      repeated.push_back(size);
    }
  }
  const TensorSpec result = TensorSpec::row_major("tile", merged, x.dtype());
  return reshape(broadcast_to(reshape(x, spaced), repeated), result.shape);
}

Tensor moveaxis(const Tensor& x, int64_t source, int64_t destination) {
  const bool stays = resolve_axis("moveaxis", source, x.spec()) == resolve_axis("moveaxis", destination, x.spec());
  return stays ? x : moveaxis(x, Shape{source}, Shape{destination});
}

Tensor moveaxis(const Tensor& x, const Shape& source, const Shape& destination) {
  if (source.size() != destination.size()) {
    fail("moveaxis: the axes {} do not pair up with the destinations {}", source, destination);
  }
  const AxisSet moved = resolve_axes("moveaxis", source, x.spec());
  const AxisSet taken = resolve_axes("moveaxis", destination, x.spec());
  Shape axes(x.shape().size());
  for (int64_t i = 0; i < source.ndim(); ++i) axes[destination[i]] = source[i];
  for (int64_t axis = 0, place = 0; axis < x.ndim(); ++axis) {
    if (moved.has(axis)) continue;
    while (taken.has(place)) ++place;
    axes[place++] = axis;
  }
  return transpose(x, axes);
}

Tensor permute_dims(const Tensor& x, const Shape& axes) {
  if (axes.ndim() != x.ndim()) fail("permute_dims: the axes {} do not name each axis of {} once", axes, x.spec());
  resolve_axes("permute_dims", axes, x.spec());
  return transpose(x, axes);
}

std::vector<Tensor> unstack(const Tensor& x, int64_t axis) {
  axis = resolve_axis("unstack", axis, x.spec());
  std::vector<Tensor> parts = cut_evenly("unstack", x, axis, x.shape()[axis], 1);
  for (Tensor& part : parts) part = squeeze(part, axis);
  return parts;
}

std::vector<Tensor> split(const Tensor& x, int64_t sections, int64_t axis) {
  axis = resolve_axis("split", axis, x.spec());
  if (sections < 1 || x.shape()[axis] % sections != 0) {
    fail("split: cannot cut axis {} of {} into {} equal sections; for unequal ones give a list of positions", axis,
         x.spec(), sections);
  }
  return cut_evenly("split", x, axis, sections, x.shape()[axis] / sections);
}

std::vector<Tensor> split(const Tensor& x, const Shape& positions, int64_t axis) {
  axis = resolve_axis("split", axis, x.spec());
  const int64_t size = x.shape()[axis];
  std::vector<Range> ranges{{0, size}};
  for (const int64_t given : positions) {
    const int64_t position = std::clamp<int64_t>(given < 0 ? given + size : given, 0, size);
    ranges.back().stop = std::max(ranges.back().start, position);
    ranges.push_back({position, size});
  }
  return cut(x, axis, ranges);
}

std::vector<Tensor> broadcast_arrays(const std::vector<Tensor>& tensors) {
  Shape shape;
  for (const Tensor& x : tensors) {
    std::optional<Shape> joint = broadcast_shapes(shape, x.shape());
    if (!joint) fail("broadcast_arrays: cannot broadcast {} with {}, the shape of those before it", x.spec(), shape);
    shape = std::move(*joint);
  }
  std::vector<Tensor> views = tensors;
  for (Tensor& view : views) view = broadcast_to(view, shape);
  return views;
}

Tensor pad(const Tensor& x, const std::vector<PadWidth>& widths, const PadOptions& options) {
  if (widths.size() != 1 && widths.size() != x.shape().size()) {
    fail("pad: there are {} pairs of widths for {}; give one for each axis, or one for all", widths.size(), x.spec());
  }
  if (!options.value.fits(x.dtype())) fail("pad: {} does not fit {}", options.value.to_string(), x.dtype());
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
