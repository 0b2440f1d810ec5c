// Convolution and its two backward ops. Each is linear in both inputs, and the three are each other's derivatives.

#include "reel/ops/convolution.h"

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/matmul.h"
#include "reel/ops/reduction.h"
#include "reel/ops/spatial/windows.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

Tensor forward(const Tensor& x, const Tensor& weight, const Attrs& attrs) {
  return dispatch_one(prim::conv2d, {&x, &weight}, attrs);
}

Tensor backward_input(const Tensor& grad, const Tensor& weight, const Attrs& attrs) {
  return dispatch_one(prim::conv2d_backward_input, {&grad, &weight}, attrs);
}

Tensor backward_weight(const Tensor& grad, const Tensor& x, const Attrs& attrs) {
  return dispatch_one(prim::conv2d_backward_weight, {&grad, &x}, attrs);
}

Specs infer_forward(const Call& call) {
  const auto [window, groups] = call.attrs.as<ConvAttrs>();
  const TensorSpec &x = call[0].spec(), &weight = call[1].spec();
  check_window("conv2d", window, x);
  require_same_dtype("conv2d", x, weight);
  if (groups < 1 || weight.shape[0] % groups != 0) {
    fail("conv2d: cannot split the {} output channels of the weight {} into {} groups", weight.shape[0], weight,
         groups);
  }
  if (x.shape[1] % groups != 0 || x.shape[1] / groups != weight.shape[1]) {
    fail("conv2d: the input {} has {} channels, but the weight {} takes {} in each of {} groups", x, x.shape[1], weight,
         weight.shape[1], groups);
  }
  if (call.inputs.size() == 3) {
    require_shape("conv2d", "bias", call[2].spec(), {weight.shape[0]});
    require_same_dtype("conv2d", x, call[2].spec());
  }
  return {call.result(image_shape(x.shape[0], weight.shape[0], window.output()), x.dtype)};
}

Specs infer_backward_input(const Call& call) {
  const auto [window, groups] = call.attrs.as<ConvAttrs>();
  return {call.result(image_shape(call[0].shape()[0], call[1].shape()[1] * groups, window.image), call[0].dtype())};
}

Specs infer_backward_weight(const Call& call) {
  const auto [window, groups] = call.attrs.as<ConvAttrs>();
  return {call.result(image_shape(call[0].shape()[1], call[1].shape()[1] / groups, window.kernel), call[0].dtype())};
}

// In the decompositions, a convolution is one matrix product for each image and group:
// [groups, out, in * taps] times [batch, groups, in * taps, places] gives [batch, groups, out, places].

Tensor grouped_windows(const Tensor& x, const ConvAttrs& attrs) {
  const Tensor windows = unfold(x, attrs.window);
  const Shape& s = windows.shape();
  return reshape(windows, {s[0], attrs.groups, s[1] / attrs.groups * s[2], s[3]});
}

Tensor grouped_outputs(const Tensor& y, int64_t groups) {
  const Shape& s = y.shape();
  return reshape(y, {s[0], groups, s[1] / groups, s[2] * s[3]});
}

Tensor grouped_weight(const Tensor& weight, int64_t groups) {
  const Shape& s = weight.shape();
  return reshape(weight, {groups, s[0] / groups, s[1] * s[2] * s[3]});
}

Tensors decompose_forward(const Call& call) {
  const auto attrs = call.attrs.as<ConvAttrs>();
  Tensor y = reshape(matmul(grouped_weight(call[1], attrs.groups), grouped_windows(call[0], attrs)),
                     infer_forward(call)[0].shape);
  return {call.inputs.size() == 3 ? std::move(y) + reshape(call[2], {-1, 1, 1}) : std::move(y)};
}

Tensors decompose_backward_input(const Call& call) {
  const auto [window, groups] = call.attrs.as<ConvAttrs>();
  const Tensor windows = matmul(matrix_transpose(grouped_weight(call[1], groups)), grouped_outputs(call[0], groups));
  const Shape shape{windows.shape()[0], call[1].shape()[1] * groups, window.kernel.height * window.kernel.width,
                    windows.shape()[3]};
  return {fold(reshape(windows, shape), window)};
}

Tensors decompose_backward_weight(const Call& call) {
  const auto attrs = call.attrs.as<ConvAttrs>();
  const Tensor per_image =
      matmul(grouped_outputs(call[0], attrs.groups), matrix_transpose(grouped_windows(call[1], attrs)));
  return {reshape(sum(per_image, 0), infer_backward_weight(call)[0].shape)};
}

Tensors forward_tangent(const Jvp& j) {
  const bool of_bias = j.tangents.size() == 3 && j.has(2);
  return {add_defined(std::move(tangents::bilinear(j)[0]), of_bias ? reshape(j.tangent(2), {-1, 1, 1}) : Tensor())};
}

// If the examples share the weight, they become more images. Otherwise each example becomes a group of channels.
Tensors batch_convolution(const Batch& b) {
  using namespace batching;
  const bool for_weight = &b.call.op == &prim::conv2d_backward_weight;
  const bool has_bias = b.inputs.size() == 3;
  const bool grouped = for_weight || b.has(1) || (has_bias && b.has(2));
  if (grouped && b.size == 0) return {};
  auto attrs = b.call.attrs.as<ConvAttrs>();
  Tensors inputs = b.inputs;
  inputs[0] = merged(stacked(b, 0), grouped ? 1 : 0);
  if (grouped) {
    attrs.groups *= b.size;
    for (size_t i = 1; i < inputs.size(); ++i) inputs[i] = merged(stacked(b, i), for_weight ? 1 : 0);
  }
  return {
      unmerged(dispatch_all(b.call.op, inputs, attrs)[0], b.size, b.outputs[0].shape, grouped && !for_weight ? 1 : 0)};
}

void check_conv2d(const Call& call) {
  const Window window = call.attrs.as<ConvAttrs>().window;
  require_images(call, 0, window.image);
  require_images(call, 1, window.kernel);
}

void check_conv2d_backward(const Call& call) {
  for (size_t i = 0; i < 2; ++i) require_ndim(call, i, 4, 4);
  const int64_t groups = call.attrs.as<ConvAttrs>().groups;
  const bool for_input = &call.op == &prim::conv2d_backward_input;
  if (groups < 1 || (for_input && call[1].shape()[1] > INT64_MAX / groups)) {
    fail("{}: there cannot be {} groups", call.op.name, groups);
  }
  const TensorSpec given = call[1].spec(), found = call.op.infer(call)[0];
  require_forward(call, prim::conv2d, for_input ? Specs{found, given} : Specs{given, found});
}

}  // namespace

constinit const Op prim::conv2d{
    .name = "conv2d",
    .arity = {2, 3},
    .attributes = layout_of<ConvAttrs>(),
    .check = check_conv2d,
    .infer = infer_forward,
    .keep = {.inputs = Positions::first(2), .multilinear = true},
    .vjp = {[](Vjp& v) { return backward_input(v.grad(), v.input(1), v.attrs()); },
            [](Vjp& v) { return backward_weight(v.grad(), v.input(0), v.attrs()); },
            [](Vjp& v) { return reel::sum(v.grad(), {0, 2, 3}); }},
    .decompose = decompose_forward,
    .jvp = forward_tangent,
    .batch = batch_convolution,
};

constinit const Op prim::conv2d_backward_input{
    .name = "conv2d_backward_input",
    .arity = 2,
    .attributes = layout_of<ConvAttrs>(),
    .check = check_conv2d_backward,
    .infer = infer_backward_input,
    .keep = keep::other_inputs,
    .vjp = {[](Vjp& v) { return forward(v.grad(), v.input(1), v.attrs()); },
            [](Vjp& v) { return backward_weight(v.input(0), v.grad(), v.attrs()); }},
    .decompose = decompose_backward_input,
    .jvp = tangents::bilinear,
    .batch = batch_convolution,
};

constinit const Op prim::conv2d_backward_weight{
    .name = "conv2d_backward_weight",
    .arity = 2,
    .attributes = layout_of<ConvAttrs>(),
    .check = check_conv2d_backward,
    .infer = infer_backward_weight,
    .keep = keep::other_inputs,
    .vjp = {[](Vjp& v) { return forward(v.input(1), v.grad(), v.attrs()); },
            [](Vjp& v) { return backward_input(v.input(0), v.grad(), v.attrs()); }},
    .decompose = decompose_backward_weight,
    .jvp = tangents::bilinear,
    .batch = batch_convolution,
};

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Conv2dOptions& options) {
  const Size2d image = image_size("conv2d", x.spec());
  if (x.ndim() == 3) return squeeze(conv2d(expand_dims(x, 0), weight, bias, options), 0);
  if (weight.ndim() != 4) {
    fail("conv2d: the weight is {}, but must be [out, in / groups, height, width]", weight.spec());
  }
  const Size2d kernel(weight.shape()[2], weight.shape()[3]);
  const Attrs attrs = ConvAttrs{{image, kernel, options.stride, options.padding, options.dilation}, options.groups};
  const Tensor images = autocast::narrowed(x), filters = autocast::narrowed(weight), addend = autocast::narrowed(bias);
  return bias.defined() ? dispatch_one(prim::conv2d, {&images, &filters, &addend}, attrs)
                        : forward(images, filters, attrs);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Conv2dOptions& options) {
  return conv2d(x, weight, Tensor(), options);
}

}  // namespace reel
