#include "reel/ops/reduction.h"

#include <algorithm>

#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/elementwise.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/rounding.h"
#include "reel/ops/statistics.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

Shape reduced_shape(const Shape& shape, ReduceAttrs attrs) {
  Shape result;
  for (int64_t axis = 0; axis < shape.ndim(); ++axis) {
    if (!attrs.axes.has(axis) || attrs.keepdims) result.push_back(attrs.axes.has(axis) ? 1 : shape[axis]);
  }
  return result;
}

// How many elements go into each result.
int64_t reduced_count(const Shape& shape, AxisSet axes) {
  int64_t count = 1;
  for (int64_t axis = 0; axis < shape.ndim(); ++axis) count *= axes.has(axis) ? shape[axis] : 1;
  return count;
}

Specs infer_sum(const Call& call) {
  return {call.result(reduced_shape(call[0].shape(), call.attrs.as<ReduceAttrs>()), total_dtype(call[0].dtype()))};
}

Specs infer_selection(const Call& call, DType dtype) {
  const auto attrs = call.attrs.as<ReduceAttrs>();
  if (reduced_count(call[0].shape(), attrs.axes) == 0) {
    fail("{}: cannot reduce an empty axis of {}: there is no element to choose", call.op.name, call[0].spec());
  }
  return {call.result(reduced_shape(call[0].shape(), attrs), dtype)};
}

Specs infer_extreme(const Call& call) { return infer_selection(call, call[0].dtype()); }
Specs infer_position(const Call& call) { return infer_selection(call, DType::i64); }

Tensor reduce(const Op& op, const Tensor& x, AxisSet axes, bool keepdims) {
  return dispatch_one(op, {&x}, ReduceAttrs{axes, keepdims});
}

Tensor reduce(const Op& op, const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce(op, x, resolve_axes(op.name, axes, x.spec()), keepdims);
}

// Reshapes a tensor from the shape of the reduction's result to the shape that keepdims would give.
Tensor with_kept_axes(const Tensor& reduced, const Vjp& v) {
  return reshape(reduced, reduced_shape(v.spec(0).shape, {v.attrs().as<ReduceAttrs>().axes, true}));
}

Tensor is_extreme(const Tensor& x, const Tensor& extreme, AxisSet axes) {
  return logical_or(x == reshape(extreme, reduced_shape(x.shape(), {axes, true})), isnan(x));
}

Tensors extreme_tangent(const Jvp& j) {
  const auto [axes, keepdims] = j.call.attrs.as<ReduceAttrs>();
  const Tensor chosen = is_extreme(j.input(0), j.output(), axes);
  const Tensor shares = in_compute_dtype(j.tangent()) / reduce(prim::sum, chosen, axes, true);
  return {reduce(prim::sum, where(chosen, shares, 0), axes, keepdims).astype(j.output().dtype())};
}

Tensor extreme_rule(Vjp& v) {
  const Tensor chosen = is_extreme(v.input(0), v.output(), v.attrs().as<ReduceAttrs>().axes);
  const Tensor ties = reduce(prim::sum, chosen, v.attrs().as<ReduceAttrs>().axes, true);
  return where(chosen, with_kept_axes(v.grad(), v) / ties, 0);
}

// Converts to the float dtype that a mean is computed in. f16 and bf16 use f32, since their sum may overflow where
// their mean does not.
Tensor widened(const Tensor& x) { return x.astype(compute_dtype(floating(x.dtype()))); }

// In f32, wide integers would lose the digits in which they differ, and the sum of their squares could overflow.
Tensor for_variance(const Tensor& x) {
  return is_integer(x.dtype()) && !can_cast(x.dtype(), DType::f32) ? x.astype(DType::f64) : widened(x);
}

DType average_dtype(const Tensor& x) {
  return is_half(x.dtype()) && Autocast::dtype() ? DType::f32 : floating(x.dtype());
}

Tensor average(const Tensor& x, AxisSet axes, bool keepdims, double correction = 0) {
  const double divisor = static_cast<double>(reduced_count(x.shape(), axes)) - correction;
  return reduce(prim::sum, x, axes, keepdims) / std::max(divisor, 0.0);
}

// A power of 2 near the largest magnitude. Dividing by it is exact, and keeps the squares in range.
Tensor unit_of(const Tensor& x, const Axes& axes) {
  const double least = finfo(x.dtype()).smallest_normal;
  const Tensor largest = (x.size() > 0 ? max : sum)(abs(stop_gradient(x)), axes, true);
  return pow(2, floor(log2(clip(largest, least, 1 / least))));
}

}  // namespace

constinit const Op prim::sum{
    .name = "sum",
    .arity = 1,
    .attributes = layout_of<ReduceAttrs>(),
    .check = check_reduction,
    .infer = infer_sum,
    .vjp = {[](Vjp& v) { return reel::broadcast_to(with_kept_axes(v.grad(), v), v.spec(0).shape); }},
    .jvp = tangents::linear,
    .batch = batching::reduction,
};

constinit const Op prim::max{
    .name = "max",
    .arity = 1,
    .attributes = layout_of<ReduceAttrs>(),
    .check = check_reduction,
    .infer = infer_extreme,
    .keep = keep::everything,
    .vjp = {extreme_rule},
    .jvp = extreme_tangent,
    .batch = batching::reduction,
};

constinit const Op prim::min{
    .name = "min",
    .arity = 1,
    .attributes = layout_of<ReduceAttrs>(),
    .check = check_reduction,
    .infer = infer_extreme,
    .keep = keep::everything,
    .vjp = {extreme_rule},
    .jvp = extreme_tangent,
    .batch = batching::reduction,
};

constinit const Op prim::argmax{
    .name = "argmax",
    .arity = 1,
    .attributes = layout_of<ReduceAttrs>(),
    .check = check_reduction,
    .infer = infer_position,
    .batch = batching::reduction,
};

constinit const Op prim::argmin{
    .name = "argmin",
    .arity = 1,
    .attributes = layout_of<ReduceAttrs>(),
    .check = check_reduction,
    .infer = infer_position,
    .batch = batching::reduction,
};

Tensor sum(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce(prim::sum, autocast::widened(x), axes, keepdims);
}
Tensor max(const Tensor& x, const Axes& axes, bool keepdims) { return reduce(prim::max, x, axes, keepdims); }
Tensor min(const Tensor& x, const Axes& axes, bool keepdims) { return reduce(prim::min, x, axes, keepdims); }
Tensor argmax(const Tensor& x, const Axes& axes, bool keepdims) { return reduce(prim::argmax, x, axes, keepdims); }
Tensor argmin(const Tensor& x, const Axes& axes, bool keepdims) { return reduce(prim::argmin, x, axes, keepdims); }

Tensor mean(const Tensor& x, const Axes& axes, bool keepdims) {
  return average(widened(x), resolve_axes("mean", axes, x.spec()), keepdims).astype(average_dtype(x));
}

Tensor var(const Tensor& x, const Axes& axes, bool keepdims, double correction) {
  const AxisSet set = resolve_axes("var", axes, x.spec());
  Tensor centred = for_variance(x);
  // The second round removes the rounding error of the mean, which matters if the mean is far larger than the spread.
  for (int round = 0; round < 2; ++round) centred -= average(centred, set, true);
  return average(square(centred), set, keepdims, correction).astype(average_dtype(x));
}

Tensor all(const Tensor& x, const Axes& axes, bool keepdims) {
  const AxisSet set = resolve_axes("all", axes, x.spec());
  return reduce(prim::sum, x.astype(DType::boolean), set, keepdims) == reduced_count(x.shape(), set);
}

Tensor any(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce(prim::sum, x.astype(DType::boolean), resolve_axes("any", axes, x.spec()), keepdims) != 0;
}

Tensor sum_to(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  if (!broadcasts_to(shape, x.shape())) fail("sum_to: the shape {} does not broadcast to {}", shape, x.spec());
  const int64_t added = x.ndim() - shape.ndim();
  AxisSet axes;
  for (int64_t axis = 0; axis < x.ndim(); ++axis) {
    if (axis < added || shape[axis - added] != x.shape()[axis]) axes.add(axis);
  }
  return reshape(reduce(prim::sum, x, axes, false), shape);
}

Tensor stddev(const Tensor& x, const Axes& axes, bool keepdims, double correction) {
  resolve_axes("stddev", axes, x.spec());
  const Tensor input = autocast::widened(x);
  const DType dtype = floating(input.dtype());
  // For f16 the variance stays in f32, since it may overflow f16 although its root does not.
  const Tensor values = for_variance(input), unit = unit_of(values, axes);
  const Tensor variance = var(values / unit, axes, keepdims, correction);
  const Tensor is_zero = variance == 0;
  return (where(is_zero, 0, sqrt(where(is_zero, 1, variance))) * reshape(unit, variance.shape())).astype(dtype);
}

}  // namespace reel
