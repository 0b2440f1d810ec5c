#include "reel/ops/view.h"

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/internal/shapes.h"

namespace reel {
namespace {

Specs infer_like_input(const Call& call) { return {call.result(call[0].shape(), call[0].dtype())}; }

Specs infer_reshape(const Call& call) {
  std::optional<Shape> shape = resolve_shape(call.attrs.integers(), call[0].size());
  if (!shape) {
    fail("reshape: cannot arrange the {} elements of {} in the shape {}", call[0].size(), call[0].spec(),
         call.attrs.integers());
  }
  return {call.result(std::move(*shape), call[0].dtype())};
}

// Walks both shapes from the last axis. A run of old axes whose elements are evenly spaced in memory can be split in
// any way, but a new axis cannot span two runs.
std::optional<View> view_reshape(const Call& call, const Shape& shape) {
  const TensorSpec& old = call[0].spec();
  View view{Strides(shape.size(), 1)};
  if (old.size() == 0) return view;
  int64_t old_axis = old.ndim();
  int64_t left_in_run = 1;
  int64_t stride = 1;
  for (int64_t axis = shape.ndim() - 1; axis >= 0; --axis) {
    while (left_in_run % shape[axis] != 0) {
      if (old.shape[--old_axis] == 1) continue;
      if (left_in_run == 1) stride = old.strides[old_axis];
      if (old.strides[old_axis] != stride * left_in_run) return std::nullopt;
      left_in_run *= old.shape[old_axis];
    }
    view.strides[axis] = stride;
    stride *= shape[axis];
    left_in_run /= shape[axis];
  }
  return view;
}

Shape permuted(const Shape& values, const Attrs& axes) {
  Shape result;
  for (const int64_t axis : axes) result.push_back(values[axis]);
  return result;
}

Tensor transpose_rule(Vjp& v) { return transpose(v.grad(), inverse_order(v.attrs().integers())); }

Specs infer_broadcast(const Call& call) {
  TensorSpec spec = call.result(call.attrs.integers(), call[0].dtype());
  if (!broadcasts_to(call[0].shape(), spec.shape)) {
    fail("broadcast_to: cannot broadcast {} to the shape {}", call[0].spec(), spec.shape);
  }
  return {std::move(spec)};
}

std::optional<View> view_broadcast(const Call& call, const Shape& shape) {
  const TensorSpec& old = call[0].spec();
  View view{Strides(shape.size(), 0)};
  for (int64_t axis = -old.ndim(); axis < 0; ++axis) {
    if (old.shape[axis] == shape[axis]) view.strides[axis] = old.strides[axis];
  }
  return view;
}

Shape batched_shape(const Batch& b) { return batching::with_examples(b.size, b.outputs[0].shape); }

Tensors batch_transpose(const Batch& b) {
  Shape axes{0};
  for (const int64_t axis : b.call.attrs) axes.push_back(axis + 1);
  return {transpose(b[0], axes)};
}

Tensors batch_broadcast(const Batch& b) {
  return {broadcast_to(batching::aligned(b, 0, b.outputs[0].ndim()), batched_shape(b))};
}

// The attributes of these ops are a plain list of integers, and not a struct.
constexpr Field shape_field[] = {{"shape", Field::Kind::list}};
constexpr Field axes_field[] = {{"axes", Field::Kind::list}};

void check_transpose(const Call& call) {
  const Shape axes = call.attrs.integers();
  require_ndim(call, 0, axes.ndim(), axes.ndim());
  for (const int64_t axis : axes) require_axis(call, axis);
  resolve_axes(call.op.name, axes, call[0].spec());
}

}  // namespace

constinit const Op prim::reshape{
    .name = "reshape",
    .arity = 1,
    .attributes = {shape_field},
    .infer = infer_reshape,
    .view = view_reshape,
    .vjp = {[](Vjp& v) { return reel::reshape(v.grad(), v.spec(0).shape); }},
    .decompose = [](const Call& call) -> Tensors {
      return {reel::reshape(reel::contiguous(call[0]), call.attrs.integers())};
    },
    .jvp = tangents::linear,
    .batch = [](const Batch& b) -> Tensors { return {reel::reshape(b[0], batched_shape(b))}; },
};

constinit const Op prim::transpose{
    .name = "transpose",
    .arity = 1,
    .attributes = {axes_field},
    .check = check_transpose,
    .infer = [](const Call& call) -> Specs {
      return {call.result(permuted(call[0].shape(), call.attrs), call[0].dtype())};
    },
    .view = [](const Call& call, const Shape&) -> std::optional<View> {
      return View{permuted(call[0].strides(), call.attrs)};
    },
    .vjp = {transpose_rule},
    .jvp = tangents::linear,
    .batch = batch_transpose,
};

constinit const Op prim::broadcast_to{
    .name = "broadcast_to",
    .arity = 1,
    .attributes = {shape_field},
    .infer = infer_broadcast,
    .view = view_broadcast,
    .vjp = {[](Vjp& v) { return v.take_grad(); }},
    .jvp = tangents::linear,
    .batch = batch_broadcast,
};

constinit const Op prim::stop_gradient{
    .name = "stop_gradient",
    .arity = 1,
    .infer = infer_like_input,
    .view = [](const Call& call, const Shape&) -> std::optional<View> { return View{call[0].strides()}; },
    .batch = batching::over_leading_axes,
};

constinit const Op overwrite_op{
    .name = "overwrite",
    .arity = 2,
    .infer =
        [](const Call& call) {
          if (call[0].shape() != call[1].shape() || call[0].dtype() != call[1].dtype()) {
            fail("overwrite: the value and the Variable differ: {} against {}", call[0].spec(), call[1].spec());
          }
          return infer_like_input(call);
        },
    .view = [](const Call& call, const Shape&) -> std::optional<View> { return View{call[0].strides()}; },
    .vjp = {nullptr, [](Vjp& v) { return v.take_grad(); }},
    .jvp = [](const Jvp& j) { return Tensors{j.tangent(1)}; },
    .batch = batching::over_leading_axes,
};

constinit const Op prim::contiguous{
    .name = "contiguous",
    .arity = 1,
    .infer = infer_like_input,
    .vjp = {[](Vjp& v) { return v.take_grad(); }},
    .jvp = tangents::linear,
    .batch = batching::over_leading_axes,
};

Tensor reshape(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : dispatch_one(prim::reshape, {&x}, shape);
}

Tensor flatten(const Tensor& x, int64_t first, int64_t last) {
  if (x.ndim() == 0) return flatten(reshape(x, {1}), first, last);
  first = resolve_axis("flatten", first, x.spec());
  last = resolve_axis("flatten", last, x.spec());
  if (first > last) fail("flatten: the first axis, {}, comes after the last, {}, of {}", first, last, x.spec());
  Shape shape;
  for (int64_t axis = 0; axis < x.ndim(); ++axis) {
    if (axis <= first || axis > last) shape.push_back(1);
    shape.back() *= x.shape()[axis];
  }
  return reshape(x, shape);
}

Tensor expand_dims(const Tensor& x, int64_t axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + resolve_axis("expand_dims", axis, x.spec(), 1), 1);
  return reshape(x, shape);
}

Tensor squeeze(const Tensor& x, const Axes& axes) {
  const AxisSet set = resolve_axes("squeeze", axes, x.spec());
  Shape shape;
  for (int64_t axis = 0; axis < x.ndim(); ++axis) {
    const int64_t size = x.shape()[axis];
    if (set.has(axis) && size == 1) continue;
    if (set.has(axis) && axes.list()) fail("squeeze: axis {} of {} has size {}, not 1", axis, x.spec(), size);
    shape.push_back(size);
  }
  return reshape(x, shape);
}

Tensor transpose(const Tensor& x) {
  Shape axes;
  for (int64_t axis = x.ndim() - 1; axis >= 0; --axis) axes.push_back(axis);
  return dispatch_one(prim::transpose, {&x}, axes);
}

Tensor transpose(const Tensor& x, const Shape& axes) {
  if (axes.ndim() != x.ndim()) fail("transpose: the axes {} do not name each axis of {} once", axes, x.spec());
  resolve_axes("transpose", axes, x.spec());
  Shape resolved;
  for (const int64_t axis : axes) resolved.push_back(resolve_axis("transpose", axis, x.spec()));
  return dispatch_one(prim::transpose, {&x}, resolved);
}

Tensor swapaxes(const Tensor& x, int64_t first, int64_t second) {
  Shape axes;
  for (int64_t axis = 0; axis < x.ndim(); ++axis) axes.push_back(axis);
  std::swap(axes[resolve_axis("swapaxes", first, x.spec())], axes[resolve_axis("swapaxes", second, x.spec())]);
  return dispatch_one(prim::transpose, {&x}, axes);
}

Tensor matrix_transpose(const Tensor& x) {
  if (x.ndim() < 2) fail("matrix_transpose: {} has fewer than 2 axes", x.spec());
  return swapaxes(x, -2, -1);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : dispatch_one(prim::broadcast_to, {&x}, shape);
}

Tensor stop_gradient(const Tensor& x) { return dispatch_one(prim::stop_gradient, {&x}); }

Tensor contiguous(const Tensor& x) { return x.spec().is_contiguous() ? x : dispatch_one(prim::contiguous, {&x}); }

}  // namespace reel
