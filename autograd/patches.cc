#include "reel/autograd/patches.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <tuple>

#include "reel/core/dispatch.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

// Sorts the axes of a view into the three axes of a Frame. As many as possible go to the outer and the inner axis,
// since those need no indices. The axis `along`, and all others that remain, select the rows.
struct Arrangement {
  Arrangement(int64_t size, const Shape& shape, const View& view, int64_t along) {
    for (int64_t axis = 0; axis < shape.ndim(); ++axis) {
      if (axis == along || shape[axis] > 1) order.push_back(axis);
    }
    std::ranges::sort(order, std::greater(), [&](int64_t axis) { return std::abs(view.strides[axis]); });

    std::span<const int64_t> rest = order;
    for (; rest[0] != along && view.strides[rest[0]] * shape[rest[0]] == size / frame.outer; rest = rest.subspan(1)) {
      frame.outer *= shape[rest[0]];
    }
    for (; rest.back() != along && view.strides[rest.back()] == frame.inner; rest = rest.first(rest.size() - 1)) {
      int64_t divisor = std::gcd(size / frame.outer, view.offset);
      for (const int64_t axis : rest.first(rest.size() - 1)) divisor = std::gcd(divisor, view.strides[axis]);
      if (divisor % (frame.inner * shape[rest.back()]) != 0) break;
      frame.inner *= shape[rest.back()];
    }
    frame.rows = size / frame.outer / frame.inner;
    row_axes = {rest.begin(), rest.end()};
  }

  // Rearranges a tensor that has the view's axes.
  Tensor framed(const Tensor& x) const {
    const Shape shape = frame.shape(x.size() / frame.outer / frame.inner);
    if (std::ranges::is_sorted(order)) return reshape(x, shape);
    Shape axes = order;
    for (int64_t axis = 0; axis < x.ndim(); ++axis) {
      if (std::ranges::count(order, axis) == 0) axes.push_back(axis);
    }
    return reshape(transpose(x, axes), shape);
  }

  // The distances between the rows of a view with this shape and these strides.
  TensorSpec grid(const Shape& shape, const Strides& strides) const {
    TensorSpec result;
    for (const int64_t axis : row_axes) {
      result.shape.push_back(shape[axis]);
      result.strides.push_back(strides[axis] / frame.inner);
    }
    return result;
  }

  Patch::Frame frame;
  Shape order;  // Leaves out axes of size 1.
  Shape row_axes;
};

void append_rows(int64_t first, const TensorSpec& grid, std::vector<int64_t>& rows, int64_t axis = 0) {
  if (axis == grid.ndim()) return rows.push_back(first);
  for (int64_t i = 0; i < grid.shape[axis]; ++i) append_rows(first + i * grid.strides[axis], grid, rows, axis + 1);
}

Tensor as_column(const std::vector<int64_t>& rows, const Patch::Frame& frame, Device device) {
  return from_vector(rows, with_size(Shape(frame.shape(1).size(), 1), frame.axis(), std::ssize(rows)), device);
}

Tensor concatenated(std::span<const Patch> patches, Tensor Patch::* member) {
  if (patches.size() == 1) return patches[0].*member;
  std::vector<Tensor> parts;
  for (const Patch& patch : patches) parts.push_back(patch.*member);
  return concat(parts, patches[0].frame.axis());
}

// Patches of the same kind can be added by one op.
auto kind_of_patch(const Patch& patch) {
  const int64_t indices_in_row = patch.indices.defined() ? patch.indices.size() / patch.count() : 0;
  const int64_t outer_indices = indices_in_row > 0 && patch.frame.axis() == 1 ? patch.indices.shape()[0] : 0;
  return std::tuple{patch.frame, indices_in_row, outer_indices, patch.labels};
}

bool is_run(const Patch& patch) { return !patch.indices.defined() && patch.grid.is_contiguous(); }

// Joins runs of rows, with zeros between them. Returns an undefined tensor if they overlap.
Tensor side_by_side(std::span<const Patch> patches) {
  std::vector<const Patch*> sorted;
  for (const Patch& patch : patches) sorted.push_back(&patch);
  std::ranges::sort(sorted, {}, &Patch::first);
  const auto overlap = [](const Patch* a, const Patch* b) { return a->first + a->count() > b->first; };
  if (std::ranges::adjacent_find(sorted, overlap) != sorted.end()) return {};

  const Patch::Frame& frame = patches[0].frame;
  const Tensor& like = patches[0].terms;
  std::vector<Tensor> parts;
  int64_t end = 0;
  const auto fill_until = [&](int64_t row) {
    if (row > end) parts.push_back(repeated_zero({frame.shape(row - end), {}, like.dtype(), like.device()}));
  };
  for (const Patch* patch : sorted) {
    fill_until(patch->first);
    parts.push_back(patch->terms);
    end = patch->first + patch->count();
  }
  fill_until(frame.rows);
  return concat(parts, frame.axis());
}

// The sum of patches of one kind as a whole tensor, if that is cheaper than a scatter. Otherwise an undefined tensor.
Tensor dense_sum(std::span<const Patch> patches, bool has_total) {
  if (!std::ranges::all_of(patches, is_run)) return {};
  const Patch& one = patches[0];
  if (patches.size() == 1 && !has_total) {
    return dispatch_one(prim::slice_backward, {&one.terms},
                        SliceAttrs{one.frame.axis(), one.frame.rows, one.first, one.count(), 1});
  }
  int64_t count = 0;
  for (const Patch& patch : patches) count += patch.count();
  return 4 * count < one.frame.rows ? Tensor() : side_by_side(patches);
}

Tensor indices_of(std::span<const Patch> patches) {
  if (patches[0].indices.defined()) return concatenated(patches, &Patch::indices);
  std::vector<int64_t> rows;
  for (const Patch& patch : patches) append_rows(patch.first, patch.grid, rows);
  return as_column(rows, patches[0].frame, patches[0].terms.device());
}

Tensor add_alike(Tensor total, std::span<const Patch> patches, const TensorSpec& spec) {
  if (Tensor dense = dense_sum(patches, total.defined()); dense.defined()) {
    dense = reshape(dense, spec.shape);
    return add_defined(std::move(total), std::move(dense));
  }
  const Patch::Frame& frame = patches[0].frame;
  const Shape shape = frame.shape(frame.rows);
  total = total.defined() ? reshape(total, shape) : repeated_zero({shape, {}, spec.dtype, spec.device});
  const Tensor terms = concatenated(patches, &Patch::terms);
  const Tensor indices = broadcast_to(indices_of(patches), terms.shape());
  const GatherAttrs attrs{frame.axis(), patches[0].labels};
  return reshape(dispatch_one(prim::scatter_add, {&total, &indices, &terms}, attrs, Positions::only(0)), spec.shape);
}

}  // namespace

Shape Patch::Frame::shape(int64_t count) const {
  Shape result;
  if (outer > 1) result.push_back(outer);
  result.push_back(count);
  if (inner > 1) result.push_back(inner);
  return result;
}

Patch::Patch(int64_t size, const View& view, int64_t axis, const Tensor& gradient) {
  const Arrangement arrangement(size, gradient.shape(), view, axis);
  frame = arrangement.frame;
  terms = arrangement.framed(gradient);
  first = view.offset / frame.inner;
  grid = arrangement.grid(gradient.shape(), view.strides);
}

Patch::Patch(int64_t size, const View& view, GatherAttrs attrs, int64_t extent, const Tensor& positions,
             const Tensor& gradient) {
  const Arrangement arrangement(size, gradient.shape(), view, attrs.axis);
  frame = arrangement.frame;
  terms = arrangement.framed(gradient);
  indices = arrangement.framed(positions);
  for (int64_t axis = 0; axis < indices.ndim(); ++axis) {
    if (axis != frame.axis() && indices.strides()[axis] == 0) indices = slice(indices, axis, Slice(0, 1));
  }
  const int64_t step = view.strides[attrs.axis] / frame.inner;
  if (step == 1 && extent == frame.rows) {
    labels = attrs.labels;
    return;
  }

  // Among the rows of the whole tensor, a position out of range could pass for a valid one. A graph may drop the
  // forward gather, so this gather of zeros checks the positions again.
  const Tensor line = repeated_zero({with_size(indices.shape(), frame.axis(), extent), {}, DType::i64, terms.device()});
  const Tensor checked = dispatch_one(prim::gather, {&line, &indices}, GatherAttrs{frame.axis(), attrs.labels});
  Strides others = view.strides;
  others[attrs.axis] = 0;
  std::vector<int64_t> starts;
  append_rows(view.offset / frame.inner, arrangement.grid(gradient.shape(), others), starts);
  indices = where(indices < 0, indices + extent, indices) * step + as_column(starts, frame, terms.device()) + checked;
}

Tensor add_patches(Tensor total, std::vector<Patch> patches, const TensorSpec& spec) {
  for (std::span<Patch> rest = patches; !rest.empty();) {
    const auto kind = kind_of_patch(rest[0]);
    const auto is_alike = [&](const Patch& patch) { return kind_of_patch(patch) == kind; };
    const auto count = static_cast<size_t>(std::stable_partition(rest.begin(), rest.end(), is_alike) - rest.begin());
    total = add_alike(std::move(total), rest.first(count), spec);
    rest = rest.subspan(count);
  }
  return total;
}

}  // namespace reel
