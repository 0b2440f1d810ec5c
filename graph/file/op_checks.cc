#include "reel/graph/file/op_checks.h"

#include <bit>
#include <cmath>

#include "reel/core/fail.h"
#include "reel/graph/file/signatures.h"
#include "reel/ops/checks.h"
#include "reel/ops/primitives.h"
#include "reel/ops/windows.h"

namespace reel::graph::check {
namespace {

void require_input(const Call& call, size_t i, const TensorSpec& expected) {
  if (call[i].shape() != expected.shape || call[i].dtype() != expected.dtype) {
    fail("{}: input {} is {}, but must be {}", call.op.name, i, call[i].spec(), expected);
  }
}

void require_ndim(const Call& call, size_t i, int64_t least, int64_t most) {
  if (call[i].ndim() < least) fail("{}: input {}, {}, has too few axes", call.op.name, i, call[i].spec());
  if (call[i].ndim() > most) fail("{}: input {}, {}, has too many axes", call.op.name, i, call[i].spec());
}

void require_axis(const Call& call, int64_t axis) {
  if (axis < 0 || axis >= call[0].ndim()) fail("{}: {} has no axis {}", call.op.name, call[0].spec(), axis);
}

// A spec of the shape `shape`, but with `size` on `axis`.
TensorSpec resized(const Call& call, Shape shape, int64_t axis, int64_t size, DType dtype) {
  shape[axis] = size;
  return call.result(std::move(shape), dtype);
}

// The input must have `size` on the axis. A slice of fewer than two elements has one form only.
void require_slice(const Call& call, int64_t size) {
  const auto [axis, extent, start, count, step] = call.attrs.as<SliceAttrs>();
  require_axis(call, axis);
  require_input(call, 0, resized(call, call[0].shape(), axis, size, call[0].dtype()));
  __extension__ using Wide = __int128;
  const auto inside = [limit = extent](Wide position) { return position >= 0 && position < limit; };
  const bool fits = count == 0 ? start == 0 : count > 0 && inside(start) && inside(start + Wide{count - 1} * step);
  if (!fits || (count < 2 ? step != 1 : step == 0)) {
    fail("{}: {} positions from {}, {} apart, are no slice of an axis of size {}", call.op.name, count, start, step,
         extent);
  }
}

// Input `i` is a batch of floating-point images, or of kernels, of this size.
void require_images(const Call& call, size_t i, Size2d size) {
  require_ndim(call, i, 4, 4);
  require_floating(call.op.name, call[i].spec());
  require_input(call, i, call.result(image_shape(call[i].shape()[0], call[i].shape()[1], size), call[i].dtype()));
}

// A backward op is right if the forward op on these inputs is, and gives something like its gradient, input 0.
Specs require_forward(const Call& call, const Op& forward, const Specs& inputs) {
  Specs outputs = find_signature(forward)->infer(inputs, call.attrs);
  require_input(call, 0, outputs[0]);
  return outputs;
}

}  // namespace

void floating(const Call& call) { require_floating(call.op.name, call[0].spec()); }

void reduction(const Call& call) {
  const uint64_t axes = call.attrs.as<ReduceAttrs>().axes.bits;
  if (axes != 0) require_axis(call, std::bit_width(axes) - 1);
}

void transpose(const Call& call) {
  const Shape axes = call.attrs.integers();
  require_ndim(call, 0, axes.ndim(), axes.ndim());
  for (const int64_t axis : axes) require_axis(call, axis);
  resolve_axes(call.op.name, axes, call[0].spec());
}

void slice(const Call& call) { require_slice(call, call.attrs.as<SliceAttrs>().extent); }

void slice_backward(const Call& call) { require_slice(call, call.attrs.as<SliceAttrs>().count); }

void concat(const Call& call) { require_axis(call, call.attrs.as<AxisAttrs>().axis); }

void gather(const Call& call) {
  const int64_t axis = call.attrs.as<GatherAttrs>().axis;
  require_axis(call, axis);
  require_ndim(call, 1, call[0].ndim(), call[0].ndim());
  require_input(call, 1, resized(call, call[0].shape(), axis, call[1].shape()[axis], DType::i64));
}

void scatter_add(const Call& call) {
  gather(call);
  require_input(call, 2, call.result(call[1].shape(), call[2].dtype()));
}

void matmul(const Call& call) {
  for (size_t i = 0; i < 2; ++i) require_ndim(call, i, 2, max_ndim);
}

void conv2d(const Call& call) {
  const Window window = call.attrs.as<ConvAttrs>().window;
  require_images(call, 0, window.image);
  require_images(call, 1, window.kernel);
}

void conv2d_backward(const Call& call) {
  for (size_t i = 0; i < 2; ++i) require_ndim(call, i, 4, 4);
  const int64_t groups = call.attrs.as<ConvAttrs>().groups;
  const bool for_input = &call.op == &prim::conv2d_backward_input;
  if (groups < 1 || (for_input && call[1].shape()[1] > INT64_MAX / groups)) {
    fail("{}: there cannot be {} groups", call.op.name, groups);
  }
  const TensorSpec given = call[1].spec(), found = call.op.infer(call)[0];
  require_forward(call, prim::conv2d, for_input ? Specs{found, given} : Specs{given, found});
}

void pool(const Call& call) { require_images(call, 0, call.attrs.as<PoolAttrs>().window.image); }

void pool_backward(const Call& call) {
  require_ndim(call, 0, 4, 4);
  require_forward(call, prim::avg_pool2d, call.op.infer(call));
}

void max_pool_backward(const Call& call) {
  require_input(call, 2, require_forward(call, prim::max_pool2d, {call[1].spec()})[0]);
}

void norm(const Call& call) {
  floating(call);
  require_ndim(call, 0, 2, &call.op == &prim::layer_norm ? 2 : max_ndim);
  const TensorSpec per_channel = call.result({call[0].shape()[1]}, compute_dtype(call[0].dtype()));
  for (size_t i = 1; i < call.inputs.size(); ++i) require_input(call, i, per_channel);
  const double eps = call.attrs.as<NormAttrs>().eps;
  if (eps < 0 || !std::isfinite(eps)) fail("{}: eps is {}, but must be finite and at least 0", call.op.name, eps);
}

void norm_backward(const Call& call) {
  const Op& forward = &call.op == &prim::layer_norm_backward ? prim::layer_norm : prim::batch_norm;
  const Specs outputs = require_forward(call, forward, {call[1].spec(), call[2].spec(), call[2].spec()});
  require_input(call, 3, outputs[1]);
  require_input(call, 4, outputs[2]);
}

void softmax(const Call& call) {
  require_axis(call, call.attrs.as<AxisAttrs>().axis);
  if (call.inputs.size() == 2) require_input(call, 1, call[0].spec());
}

void random_uniform(const Call& call) {
  require_ndim(call, 0, 1, max_ndim);
  require_input(call, 0, resized(call, call[0].shape(), -1, 2, DType::i64));
  const DType dtype = call.attrs.as<RandomAttrs>().dtype;
  if (dtype != DType::f32 && dtype != DType::f64) fail("{}: it draws f32 or f64, not {}", call.op.name, dtype);
}

void adamw_update(const Call& call) {
  floating(call);
  for (const size_t i : {1, 2}) require_input(call, i, call.result(call[0].shape(), compute_dtype(call[0].dtype())));
  require_input(call, 3, call[0].spec());
  for (const size_t i : {4, 5, 6}) require_input(call, i, call.result({}, DType::f64));
  const auto [beta1, beta2, eps] = call.attrs.as<AdamWAttrs>();
  const bool in_range = beta1 >= 0 && beta1 < 1 && beta2 >= 0 && beta2 < 1 && eps >= 0 && std::isfinite(eps);
  if (!in_range) fail("{}: the betas {} and {}, or the eps {}, are out of range", call.op.name, beta1, beta2, eps);
}

}  // namespace reel::graph::check
