#include "reel/ops/gather.h"

#include <cmath>

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/elementwise.h"
#include "reel/ops/internal/index_tensors.h"
#include "reel/ops/internal/numbers.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/reduction.h"
#include "reel/ops/slicing.h"
#include "reel/ops/sorting.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

Tensor gather_rule(Vjp& v) {
  const Tensor nothing = repeated_zero(v.spec(0));
  return dispatch_one(prim::scatter_add, {&nothing, &v.input(1), &v.grad()}, v.attrs());
}

// If all examples share the source tensor, it is not broadcast, so that its gradient is accumulated in one buffer.
Tensors batch_gather(const Batch& b) {
  if (b.has(0)) return batching::along_axis(b);
  const int64_t axis = b.call.attrs.as<GatherAttrs>().axis;
  const Tensor indices = batching::merged(b[1], axis);
  const Tensor gathered = dispatch_one(prim::gather, {&b[0], &indices}, b.call.attrs);
  return {batching::unmerged(gathered, b.size, b.outputs[0].shape, axis)};
}

Specs infer_scatter(const Call& call) {
  require_same_dtype(call.op.name, call[0].spec(), call[2].spec());
  return {call.result(call[0].shape(), call[0].dtype())};
}

// An f64 or i64 target also takes narrower updates of its kind, so that they need not be converted first.
Specs infer_scatter_add(const Call& call) {
  const bool widens = call[0].dtype() == (is_floating(call[2].dtype()) ? DType::f64 : total_dtype(call[2].dtype()));
  return widens ? Specs{call.result(call[0].shape(), call[0].dtype())} : infer_scatter(call);
}

Tensor scatter_add_updates_rule(Vjp& v) {
  const Tensor grad = v.grad().astype(v.spec(2).dtype);
  return dispatch_one(prim::gather, {&grad, &v.input(1)}, v.attrs());
}

// The sort is stable, so the last update at a position ends a run of equal positions.
Tensor is_last_when_sorted(const Tensor& positions, int64_t axis) {
  const Tensor order = argsort(positions, axis), sorted = gather(positions, order, axis);
  const Tensor next = concat({slice(sorted, axis, Slice(1, {})), slice(sorted, axis, Slice(-1, {})) + 1}, axis);
  const Tensor ends_run = sorted != next;
  return scatter(ends_run, order, ends_run, axis);
}

// Whether each update is the last one at its index. On a short axis, this scatters the updates' ordinals and gathers
// them back. That takes a pass over the axis, so on a long axis it compares the indices with each other.
Tensor is_winner(Tensor indices, int64_t axis, int64_t extent) {
  for (int64_t other = 0; other < indices.ndim(); ++other) {  // Broadcast indices have the same winners.
    if (other != axis && indices.strides()[other] == 0) indices = slice(indices, other, Slice(0, 1));
  }
  const int64_t count = indices.shape()[axis];
  const Tensor numbers =
      reshape(arange(count, DType::i64, indices.device()), with_size(Shape(indices.shape().size(), 1), axis, count));
  if (extent / 32 <= count) {
    const Tensor nothing = repeated_zero({with_size(indices.shape(), axis, extent), {}, DType::i64, indices.device()});
    return gather(scatter(nothing, indices, numbers, axis), indices, axis) == numbers;
  }
  const Tensor positions = where(indices < 0, indices + extent, indices);
  if (count > 8) return is_last_when_sorted(positions, axis);
  const Tensor same = expand_dims(positions, axis + 1) == expand_dims(positions, axis);
  return max(where(same, expand_dims(numbers, axis), 0), axis + 1) == numbers;
}

// The updates' gradient is read first, so that the target's gradient can then be cleared in place.
Tensors scatter_rule(Vjp& v) {
  const int64_t axis = v.attrs().as<GatherAttrs>().axis;
  const Tensor grad = v.take_grad();
  const Tensor& indices = v.input(1);
  Tensors grads(3);
  if (v.wants(2)) {
    grads[2] = gather(grad, indices, axis);
    if (indices.shape()[axis] > 1) grads[2] = where(is_winner(indices, axis, grad.shape()[axis]), grads[2], 0);
  }
  if (v.wants(0)) {
    const Tensor nothing = repeated_zero({indices.shape(), {}, grad.dtype(), grad.device()});
    grads[0] = dispatch_one(prim::scatter, {&grad, &indices, &nothing}, v.attrs(), Positions::only(0));
  }
  return grads;
}

// For scatter_max: which elements and which updates equal the maximum at their position, and how many do so at each
// position. An element of -inf stands for an empty position, and never ties with an update.
struct Ties {
  Ties(const Tensor& x, const Tensor& indices, const Tensor& updates, const Tensor& maxima, int64_t axis)
      : in_updates(logical_or(updates == gather(maxima, indices, axis), isnan(updates))) {
    const Tensor nothing = repeated_zero({x.shape(), {}, DType::i64, x.device()});
    const Tensor tied = dispatch_one(prim::scatter_add, {&nothing, &indices, &in_updates}, GatherAttrs{axis});
    in_x = logical_or(logical_and(x == maxima, logical_or(x > -HUGE_VAL, tied == 0)), isnan(x));
    count = tied + in_x;
  }

  Tensor in_x, in_updates, count;
};

Tensors scatter_max_rule(Vjp& v) {
  const int64_t axis = v.attrs().as<GatherAttrs>().axis;
  const Ties ties(v.input(0), v.input(1), v.input(2), v.output(), axis);
  const Tensor share = v.grad() / ties.count;
  return {v.wants(0) ? where(ties.in_x, share, 0) : Tensor(), Tensor(),
          v.wants(2) ? where(ties.in_updates, gather(share, v.input(1), axis), 0) : Tensor()};
}

Tensors scatter_max_tangent(const Jvp& j) {
  const int64_t axis = j.call.attrs.as<GatherAttrs>().axis;
  const Ties ties(j.input(0), j.input(1), j.input(2), j.output(), axis);
  const Tensor of_x = where(ties.in_x, tangents::or_zeros(j, 0), 0);
  const Tensor total = j.has(2) ? scatter_add(of_x, j.input(1), where(ties.in_updates, j.tangent(2), 0), axis) : of_x;
  return {total / ties.count};
}

Tensor gather_as(std::string_view caller, const Tensor& x, const Tensor& indices, int64_t axis) {
  axis = resolve_axis(caller, axis, x.spec());
  if (indices.ndim() != x.ndim()) {
    fail("{}: the indices, {}, must have as many axes as {}; for whole slices use take", caller, indices.spec(),
         x.spec());
  }
  const auto others = broadcast_shapes(with_size(x.shape(), axis, 1), with_size(indices.shape(), axis, 1));
  if (!others) {
    fail("{}: apart from axis {}, {} and the indices, {}, must broadcast", caller, axis, x.spec(), indices.spec());
  }
  const Tensor source = broadcast_to(x, with_size(*others, axis, x.shape()[axis]));
  const Tensor positions = broadcast_to(as_indices(caller, indices), with_size(*others, axis, indices.shape()[axis]));
  return dispatch_one(prim::gather, {&source, &positions}, GatherAttrs{axis});
}

Tensor scatter_by(const Op& op, const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis) {
  axis = resolve_axis(op.name, axis, x.spec());
  if (indices.ndim() != x.ndim()) {
    fail("{}: the indices, {}, must have as many axes as {}", op.name, indices.spec(), x.spec());
  }
  const auto joint = broadcast_shapes(indices.shape(), updates.shape());
  const Shape shape = with_size(x.shape(), axis, joint ? (*joint)[axis] : 0);
  if (!joint || !broadcasts_to(*joint, shape)) {
    fail("{}: the indices, {}, and the updates, {}, must broadcast to each other and, apart from axis {}, to {}",
         op.name, indices.spec(), updates.spec(), axis, x.spec());
  }
  const Tensor positions = broadcast_to(as_indices(op.name, indices), shape);
  if (x.size() == 0 && positions.size() > 0) {
    fail("{}: every index is out of range for axis {} of {}, which is empty", op.name, axis, x.spec());
  }
  require_same_dtype(op.name, x.spec(), updates.spec());
  const Tensor values = broadcast_to(updates, shape);
  return dispatch_one(op, {&x, &positions, &values}, GatherAttrs{axis});
}

void check_gather(const Call& call) {
  const int64_t axis = call.attrs.as<GatherAttrs>().axis;
  require_axis(call, axis);
  require_ndim(call, 1, call[0].ndim(), call[0].ndim());
  require_input(call, 1, call.result(with_size(call[0].shape(), axis, call[1].shape()[axis]), DType::i64));
}

void check_scatter(const Call& call) {
  check_gather(call);
  require_input(call, 2, call.result(call[1].shape(), call[2].dtype()));
}

// The scatters whose indices are labels of classes or segments.

// Scatters `updates` into `count` positions along the axis, which start out as `fill`.
Tensor scatter_by_label(const Op& op, const Tensor& fill, int64_t count, const Tensor& labels, const Tensor& updates,
                        int64_t axis) {
  const Tensor start = broadcast_to(fill, with_size(updates.shape(), axis, count));
  const Tensor positions = broadcast_to(labels, updates.shape());
  return dispatch_one(op, {&start, &positions, &updates}, GatherAttrs{axis, /*labels=*/true});
}

// The ids as a column that broadcasts to `x`.
Tensor column_of(std::string_view caller, const Tensor& x, const Tensor& ids, int64_t num_segments) {
  if (x.ndim() == 0 || ids.shape() != Shape{x.shape()[0]}) {
    fail("{}: the ids are {}, but must be one for each row of {}", caller, ids.spec(), x.spec());
  }
  Shape shape(x.shape().size(), 1);
  shape[0] = ids.size();
  return reshape(as_labels(caller, ids, num_segments), shape);
}

// A scatter rounds after each term, so the totals are kept in the widest dtype of their kind.
Tensor totals(const Tensor& x, const Tensor& column, int64_t count) {
  const Tensor zero = scalar_tensor(0, is_floating(x.dtype()) ? DType::f64 : total_dtype(x.dtype()), x.device());
  return scatter_by_label(prim::scatter_add, zero, count, column, x, 0);
}

Scalar lowest(DType dtype) {
  if (is_floating(dtype)) return -HUGE_VAL;
  return detail::info(dtype).is_signed ? iinfo(dtype).min : 0;
}

}  // namespace

constinit const Op prim::gather{
    .name = "gather",
    .arity = 2,
    .attributes = layout_of<GatherAttrs>(),
    .check = check_gather,
    .infer = [](const Call& call) -> Specs { return {call.result(call[1].shape(), call[0].dtype())}; },
    .checks_values = true,
    .keep = keep::input(1),
    .vjp = {gather_rule},
    .jvp = tangents::linear,
    .batch = batch_gather,
};

constinit const Op prim::scatter_add{
    .name = "scatter_add",
    .arity = 3,
    .attributes = layout_of<GatherAttrs>(),
    .check = check_scatter,
    .infer = infer_scatter_add,
    .updates_first_input = true,
    .checks_values = true,
    .keep = keep::input(1),
    .vjp = {[](Vjp& v) { return v.take_grad(); }, nullptr, scatter_add_updates_rule},
    .jvp = tangents::linear,
    .batch = batching::along_axis,
};

constinit const Op prim::scatter{
    .name = "scatter",
    .arity = 3,
    .attributes = layout_of<GatherAttrs>(),
    .check = check_scatter,
    .infer = infer_scatter,
    .updates_first_input = true,
    .checks_values = true,
    .keep = keep::input(1),
    .joint_vjp = scatter_rule,
    .jvp = tangents::linear,
    .batch = batching::along_axis,
};

constinit const Op prim::scatter_max{
    .name = "scatter_max",
    .arity = 3,
    .attributes = layout_of<GatherAttrs>(),
    .check = check_scatter,
    .infer = infer_scatter,
    .updates_first_input = true,
    .checks_values = true,
    .keep = keep::everything,
    .joint_vjp = scatter_max_rule,
    .jvp = scatter_max_tangent,
    .batch = batching::along_axis,
};

Tensor gather(const Tensor& x, const Tensor& indices, int64_t axis) { return gather_as("gather", x, indices, axis); }

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int64_t axis) {
  return gather_as("take_along_axis", x, indices, axis);
}

Tensor take(const Tensor& x, const Tensor& indices, int64_t axis) {
  axis = resolve_axis("take", axis, x.spec());
  const Tensor along_axis =
      reshape(as_indices("take", indices), with_size(Shape(x.shape().size(), 1), axis, indices.size()));
  Shape shape(x.shape().begin(), x.shape().begin() + axis);
  for (const int64_t size : indices.shape()) shape.push_back(size);
  for (int64_t later = axis + 1; later < x.ndim(); ++later) shape.push_back(x.shape()[later]);
  return reshape(gather(x, along_axis, axis), shape);
}

Tensor scatter_add(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis) {
  return scatter_by(prim::scatter_add, x, indices, updates, axis);
}

Tensor scatter(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis) {
  return scatter_by(prim::scatter, x, indices, updates, axis);
}

Tensor scatter_max(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis) {
  return scatter_by(prim::scatter_max, x, indices, updates, axis);
}

Tensor one_hot(const Tensor& labels, int64_t num_classes, DType dtype) {
  const Tensor places = expand_dims(as_labels("one_hot", labels, num_classes), -1);
  const auto number = [&](int value) { return scalar_tensor(value, dtype, labels.device()); };
  const Tensor ones = broadcast_to(number(1), places.shape());
  return scatter_by_label(prim::scatter, number(0), num_classes, places, ones, labels.ndim());
}

Tensor segment_sum(const Tensor& x, const Tensor& ids, int64_t num_segments) {
  const Tensor column = column_of("segment_sum", x, ids, num_segments);
  const Tensor values = autocast::widened(x), sums = totals(values, column, num_segments);
  return is_floating(x.dtype()) ? sums.astype(values.dtype()) : sums;
}

Tensor segment_mean(const Tensor& x, const Tensor& ids, int64_t num_segments) {
  const Tensor column = column_of("segment_mean", x, ids, num_segments);
  const Tensor values = autocast::widened(x.astype(floating(x.dtype())));
  const Tensor ones = broadcast_to(scalar_tensor(1, DType::i64, x.device()), column.shape());
  const Tensor sums = totals(values, column, num_segments);
  return (sums / maximum(totals(ones, column, num_segments), 1)).astype(values.dtype());
}

Tensor segment_max(const Tensor& x, const Tensor& ids, int64_t num_segments) {
  const Tensor column = column_of("segment_max", x, ids, num_segments);
  const Tensor fill = scalar_tensor(lowest(x.dtype()), x.dtype(), x.device());
  return scatter_by_label(prim::scatter_max, fill, num_segments, column, x, 0);
}

}  // namespace reel
