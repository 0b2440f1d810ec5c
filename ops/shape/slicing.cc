#include "reel/ops/slicing.h"

#include <algorithm>

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/ops/indexing/selection.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/numbers.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

Specs resized(const Call& call, int64_t axis, int64_t size) {
  return {call.result(with_size(call[0].shape(), axis, size), call[0].dtype())};
}

Specs infer_slice(const Call& call) {
  const auto attrs = call.attrs.as<SliceAttrs>();
  return resized(call, attrs.axis, attrs.count);
}

Specs infer_slice_backward(const Call& call) {
  const auto attrs = call.attrs.as<SliceAttrs>();
  return resized(call, attrs.axis, attrs.extent);
}

std::optional<View> view_slice(const Call& call, const Shape& /*shape*/) {
  const auto attrs = call.attrs.as<SliceAttrs>();
  View view{call[0].strides(), attrs.start * call[0].strides()[attrs.axis]};
  view.strides[attrs.axis] *= attrs.step;
  return view;
}

Specs infer_concat(const Call& call) {
  const int64_t axis = call.attrs.as<AxisAttrs>().axis;
  const TensorSpec& first = call[0].spec();
  int64_t total = 0;
  for (const Tensor* part : call.inputs) {
    Shape expected = first.shape;
    if (part->ndim() == first.ndim()) expected[axis] = part->shape()[axis];
    if (part->shape() != expected) {
      fail("concat: cannot join {} and {} along axis {}: their other sizes differ", first, part->spec(), axis);
    }
    require_same_dtype("concat", first, part->spec());
    if (__builtin_add_overflow(total, expected[axis], &total)) fail("concat: the joined size overflows 64 bits");
  }
  return resized(call, axis, total);
}

Tensors concat_rule(Vjp& v) {
  const int64_t axis = v.attrs().as<AxisAttrs>().axis;
  Tensors grads(v.input_count());
  int64_t start = 0;
  for (size_t i = 0; i < grads.size(); ++i) {
    const int64_t stop = start + v.spec(i).shape[axis];
    if (v.wants(i)) grads[i] = slice(v.grad(), axis, Slice(start, stop));
    start = stop;
  }
  return grads;
}

// The input must have `size` on the axis. A slice of fewer than two elements must have a step of 1, and an empty slice
// must start at 0.
void require_slice(const Call& call, int64_t size) {
  const auto [axis, extent, start, count, step] = call.attrs.as<SliceAttrs>();
  require_axis(call, axis);
  require_input(call, 0, call.result(with_size(call[0].shape(), axis, size), call[0].dtype()));
  const auto inside = [limit = extent](Int128 position) { return position >= 0 && position < limit; };
  const bool fits = count == 0 ? start == 0 : count > 0 && inside(start) && inside(start + Int128{count - 1} * step);
  if (!fits || (count < 2 ? step != 1 : step == 0)) {
    fail("{}: {} positions from {}, {} apart, are no slice of an axis of size {}", call.op.name, count, start, step,
         extent);
  }
}

void check_slice(const Call& call) { require_slice(call, call.attrs.as<SliceAttrs>().extent); }

void check_slice_backward(const Call& call) { require_slice(call, call.attrs.as<SliceAttrs>().count); }

void check_concat(const Call& call) { require_axis(call, call.attrs.as<AxisAttrs>().axis); }

}  // namespace

constinit const Op prim::slice{
    .name = "slice",
    .arity = 1,
    .attributes = layout_of<SliceAttrs>(),
    .check = check_slice,
    .infer = infer_slice,
    .view = view_slice,
    .vjp = {[](Vjp& v) { return dispatch_one(prim::slice_backward, {&v.grad()}, v.attrs()); }},
    .jvp = tangents::linear,
    .batch = batching::along_axis,
};

// Returns zeros, with the input written at the positions of the slice.
constinit const Op prim::slice_backward{
    .name = "slice_backward",
    .arity = 1,
    .attributes = layout_of<SliceAttrs>(),
    .check = check_slice_backward,
    .infer = infer_slice_backward,
    .vjp = {[](Vjp& v) { return dispatch_one(prim::slice, {&v.grad()}, v.attrs()); }},
    .jvp = tangents::linear,
    .batch = batching::along_axis,
};

constinit const Op prim::concat{
    .name = "concat",
    .arity = Arity::at_least(1),
    .attributes = layout_of<AxisAttrs>(),
    .check = check_concat,
    .infer = infer_concat,
    .keep = {.specs = true},
    .joint_vjp = concat_rule,
    .jvp = tangents::linear,
    .batch = batching::along_axis,
};

Tensor slice(const Tensor& x, int64_t axis, const Slice& range) {
  axis = resolve_axis("slice", axis, x.spec());
  const SliceAttrs attrs = resolve_slice(range, axis, x.shape()[axis]);
  return attrs.count == attrs.extent && attrs.step == 1 ? x : dispatch_one(prim::slice, {&x}, attrs);
}

Tensor concat(const std::vector<Tensor>& parts, int64_t axis) {
  if (parts.empty()) fail("concat: there are no tensors to join");
  const Attrs attrs = AxisAttrs{resolve_axis("concat", axis, parts[0].spec())};
  // Starting from the highest kind lets u64 and a signed dtype join floats in any order.
  DType dtype = std::ranges::max(parts, {}, [](const Tensor& part) { return kind_of(part.dtype()); }).dtype();
  for (const Tensor& part : parts) dtype = promoted("concat", dtype, part.dtype());
  std::vector<Tensor> converted(parts.size());
  std::vector<const Tensor*> inputs(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) inputs[i] = &(converted[i] = parts[i].astype(dtype));
  return dispatch_one(Call{prim::concat, inputs, attrs});
}

Tensor stack(const std::vector<Tensor>& parts, int64_t axis) {
  if (parts.empty()) fail("stack: there are no tensors to join");
  axis = resolve_axis("stack", axis, parts[0].spec(), 1);
  std::vector<Tensor> expanded;
  for (const Tensor& part : parts) {
    if (part.shape() != parts[0].shape()) fail("stack: the shapes of {} and {} differ", parts[0].spec(), part.spec());
    expanded.push_back(expand_dims(part, axis));
  }
  return concat(expanded, axis);
}

}  // namespace reel
