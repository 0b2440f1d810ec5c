#include "reel/ops/pooling.h"

#include "reel/core/dispatch.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/gather.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/reduction.h"
#include "reel/ops/spatial/sweep.h"
#include "reel/ops/spatial/windows.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

Window window_of(const Call& call) { return call.attrs.as<PoolAttrs>().window; }

Specs resized(const Call& call, Size2d size) {
  return {call.result(image_shape(call[0].shape()[0], call[0].shape()[1], size), call[0].dtype())};
}

Specs infer_forward(const Call& call) {
  const Window window = window_of(call);
  check_window(call.op.name, window, call[0].spec());
  spatial::require_pool_padding(call.op.name, spatial::per_axis(window.kernel), spatial::per_axis(window.padding));
  return resized(call, window.output());
}

Specs infer_backward(const Call& call) { return resized(call, window_of(call).image); }

// Reshapes a gradient of the output to [batch, channels, 1, position of the window].
Tensor by_place(const Tensor& grad) { return expand_dims(flatten(grad, 2), 2); }

Tensors decompose_max_backward(const Call& call) {
  const Tensor windows = unfold(stop_gradient(call[1]), window_of(call), Overhang::first_pixel);
  const Tensor routed = scatter_add(zeros_like(windows), argmax(windows, 2, true), by_place(call[0]), 2);
  return {fold(routed, window_of(call), Overhang::first_pixel)};
}

Tensors max_tangent(const Jvp& j) {
  const auto windows = [&](const Tensor& x) { return unfold(x, window_of(j.call), Overhang::first_pixel); };
  const Tensor chosen = argmax(windows(stop_gradient(j.input(0))), 2, true);
  return {reshape(gather(windows(j.tangent()), chosen, 2), j.output().shape())};
}

// What each window's sum is divided by, as [1, 1, 1, position of the window] or 0-d.
Tensor divisors(const Call& call) {
  const auto [window, count_include_pad] = call.attrs.as<PoolAttrs>();
  if (count_include_pad) return full({}, window.kernel.height * window.kernel.width, call[0].dtype(), call[0].device());
  return sum(unfold(ones(image_shape(1, 1, window.image), call[0].dtype(), call[0].device()), window), 2, true);
}

Tensors decompose_average(const Call& call) {
  return {reshape(sum(unfold(call[0], window_of(call)), 2, true) / divisors(call), infer_forward(call)[0].shape)};
}

Tensors decompose_average_backward(const Call& call) {
  const Window window = window_of(call);
  const Tensor shares = by_place(call[0]) / divisors(call);
  Shape shape = shares.shape();
  shape[2] = window.kernel.height * window.kernel.width;
  return {fold(broadcast_to(shares, shape), window)};
}

Tensor pool(const Op& op, const Tensor& x, PoolAttrs attrs) {
  attrs.window.image = image_size(op.name, x.spec());
  return x.ndim() == 3 ? squeeze(pool(op, expand_dims(x, 0), attrs), 0) : dispatch_one(op, {&x}, attrs);
}

// A max pool stores only the four fields of its window, since count_include_pad means nothing to it.
constexpr AttrLayout max_pool_layout{layout_of<PoolAttrs>().fields.first(4), layout_of<PoolAttrs>().defaults};

void check_pool(const Call& call) { require_images(call, 0, call.attrs.as<PoolAttrs>().window.image); }

void check_pool_backward(const Call& call) {
  require_ndim(call, 0, 4, 4);
  require_forward(call, prim::avg_pool2d, call.op.infer(call));
}

void check_max_pool_backward(const Call& call) {
  require_input(call, 2, require_forward(call, prim::max_pool2d, {call[1].spec()})[0]);
}

}  // namespace

constinit const Op prim::max_pool2d{
    .name = "max_pool2d",
    .arity = 1,
    .attributes = max_pool_layout,
    .check = check_pool,
    .infer = infer_forward,
    .keep = keep::everything,
    .vjp = {[](Vjp& v) {
      return dispatch_one(prim::max_pool2d_backward, {&v.grad(), &v.input(0), &v.output()}, v.attrs());
    }},
    .jvp = max_tangent,
    .batch = batching::over_first_axis,
};

constinit const Op prim::max_pool2d_backward{
    .name = "max_pool2d_backward",
    .arity = 3,
    .attributes = max_pool_layout,
    .check = check_max_pool_backward,
    .infer = infer_backward,
    .decompose = decompose_max_backward,
    .batch = batching::over_first_axis,
};

constinit const Op prim::avg_pool2d{
    .name = "avg_pool2d",
    .arity = 1,
    .attributes = layout_of<PoolAttrs>(),
    .check = check_pool,
    .infer = infer_forward,
    .vjp = {[](Vjp& v) { return dispatch_one(prim::avg_pool2d_backward, {&v.grad()}, v.attrs()); }},
    .decompose = decompose_average,
    .jvp = tangents::linear,
    .batch = batching::over_first_axis,
};

constinit const Op prim::avg_pool2d_backward{
    .name = "avg_pool2d_backward",
    .arity = 1,
    .attributes = layout_of<PoolAttrs>(),
    .check = check_pool_backward,
    .infer = infer_backward,
    .vjp = {[](Vjp& v) { return dispatch_one(prim::avg_pool2d, {&v.grad()}, v.attrs()); }},
    .decompose = decompose_average_backward,
    .jvp = tangents::linear,
    .batch = batching::over_first_axis,
};

Tensor max_pool2d(const Tensor& x, Size2d kernel_size, const MaxPool2dOptions& options) {
  return pool(prim::max_pool2d, x, {{{}, kernel_size, options.stride.value_or(kernel_size), options.padding}});
}

Tensor avg_pool2d(const Tensor& x, Size2d kernel_size, const AvgPool2dOptions& options) {
  return pool(prim::avg_pool2d, x,
              {{{}, kernel_size, options.stride.value_or(kernel_size), options.padding}, options.count_include_pad});
}

}  // namespace reel
