// Both primitive norms have a weight for each position on axis 1. Batch norm takes its statistics over all the other
// axes; layer norm, whose primitive works on a matrix, takes them over axis 1.
//
//   norm(x, weight, bias)                            gives (y, mean, variance)
//   norm_backward(grad, x, weight, mean, variance)   gives the gradients of (x, weight, bias)

#include "reel/ops/normalization.h"

#include <algorithm>
#include <cmath>

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

Shape axes_but_one(const Tensor& x) {
  Shape axes{0};
  for (int64_t axis = 2; axis < x.ndim(); ++axis) axes.push_back(axis);
  return axes;
}

bool is_layer_norm(const Call& call) { return &call.op == &prim::layer_norm || &call.op == &prim::layer_norm_backward; }

// A vector that broadcasts along axis 1 of `x`.
Tensor along_axis_one(const Tensor& vector, const Tensor& x) {
  Shape shape(x.shape().size() - 1, 1);
  shape[0] = vector.size();
  return reshape(in_compute_dtype(vector), shape);
}

Specs infer_forward(const Call& call) {
  const TensorSpec& x = call[0].spec();
  const TensorSpec statistic = call.result({x.shape[is_layer_norm(call) ? 0 : 1]}, compute_dtype(x.dtype));
  return {call.result(x.shape, x.dtype), statistic, statistic};
}

Specs infer_backward(const Call& call) {
  const TensorSpec weight = call.result(call[2].shape(), call[2].dtype());
  return {call.result(call[1].shape(), call[1].dtype()), weight, weight};
}

struct Standardized {
  Standardized(const Call& call, const Tensor& x) : axes(is_layer_norm(call) ? Shape{1} : axes_but_one(x)) {
    // The second round removes the rounding error of the mean, which matters if the mean is far larger than the spread.
    const Tensor rough_mean = average(in_compute_dtype(x));
    const Tensor roughly_centred = in_compute_dtype(x) - rough_mean;
    const Tensor residual = average(roughly_centred);
    const Tensor centred = roughly_centred - residual;
    mean = rough_mean + where(isfinite(residual), residual, 0);
    variance = average(square(centred));
    scale = rsqrt(variance + call.attrs.as<NormAttrs>().eps);
    values = centred * scale;
  }
  Tensor average(const Tensor& x) const { return reel::mean(x, axes, true); }

  Shape axes;
  Tensor mean, variance, scale, values;
};

Tensors decompose_forward(const Call& call) {
  const Tensor& x = call[0];
  const Standardized z(call, x);
  const Tensor y = z.values * along_axis_one(call[1], x) + along_axis_one(call[2], x);
  return {y.astype(x.dtype()), flatten(z.mean), flatten(z.variance)};
}

// The statistics are recomputed from x, so that higher derivatives see how they depend on x.
Tensors decompose_backward(const Call& call) {
  const Tensor grad = in_compute_dtype(call[0]);
  const Tensor& x = call[1];
  const Standardized z(call, x);
  const Tensor g = grad * along_axis_one(call[2], x);
  const Tensor dx = (g - z.average(g) - z.values * z.average(g * z.values)) * z.scale;
  return {dx.astype(x.dtype()), sum(grad * z.values, axes_but_one(x)).astype(call[2].dtype()),
          sum(grad, axes_but_one(x)).astype(call[2].dtype())};
}

Tensors decompose_inference(const Call& call) {
  const Tensor& x = call[0];
  const auto channel = [&](size_t i) { return along_axis_one(call[i], x); };
  const Tensor scale = channel(1) * rsqrt(channel(4) + call.attrs.as<NormAttrs>().eps);
  return {((in_compute_dtype(x) - channel(3)) * scale + channel(2)).astype(x.dtype())};
}

template <const Op& Backward>
Tensors norm_rule(Vjp& v) {
  return dispatch(Backward, {&v.grad(), &v.input(0), &v.input(1), &v.output(1), &v.output(2)}, v.attrs());
}

// The examples become more channels. The channels are on axis 0 of a vector, and on axis 1 of any other tensor.
Tensors batch_as_channels(const Batch& b) {
  Tensors inputs = batching::stacked(b);
  for (Tensor& input : inputs) input = batching::merged(input, input.ndim() > 2 ? 1 : 0);
  Tensors results = dispatch_all(b.call.op, inputs, b.call.attrs);
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = batching::unmerged(results[i], b.size, b.outputs[i].shape, b.outputs[i].ndim() > 1 ? 1 : 0);
  }
  return results;
}

// If the examples share the weight and the bias, they become more rows.
Tensors batch_as_rows(const Batch& b) {
  if (b.has(1) || b.has(2)) return {};
  const Tensor rows = batching::merged(b[0]);
  return batching::unmerged(b, dispatch(prim::layer_norm, {&rows, &b[1], &b[2]}, b.call.attrs));
}

constexpr Keep norm_keep{.inputs = Positions::first(2), .auxiliary_outputs = true};

// Checks a weight, a bias or a statistic, and returns it as a vector in the compute dtype of `x`.
Tensor parameter(std::string_view caller, std::string_view role, const Tensor& given, const Tensor& x,
                 const Shape& shape) {
  require_shape(caller, role, given.spec(), shape);
  if (given.dtype() != compute_dtype(x.dtype())) require_same_dtype(caller, x.spec(), given.spec());
  return in_compute_dtype(flatten(given));
}

void check_input(std::string_view caller, const Tensor& x, double eps) {
  require_floating(caller, x.spec());
  if (eps < 0 || !std::isfinite(eps)) fail("{}: eps is {}, but must be finite and at least 0", caller, eps);
}

struct Affine {
  Affine(std::string_view caller, const Tensor& x, const Shape& shape, const NormOptions& options)
      : attrs(NormAttrs{options.eps}) {
    check_input(caller, x, options.eps);
    weight = parameter(caller, "weight", options.weight.defined() ? options.weight : ones(shape, x.dtype(), x.device()),
                       x, shape);
    bias = parameter(caller, "bias", options.bias.defined() ? options.bias : zeros(shape, x.dtype(), x.device()), x,
                     shape);
  }

  Attrs attrs;
  Tensor weight, bias;
};

Shape channels_of(std::string_view caller, const Tensor& x) {
  if (x.ndim() < 2) fail("{}: the input is {}, but must be [batch, channels, ...]", caller, x.spec());
  return {x.shape()[1]};
}

// The number of axes before those whose sizes are `normalized_shape`.
int64_t leading_axes(std::string_view caller, const Tensor& x, const Shape& normalized_shape) {
  const int64_t leading = x.ndim() - normalized_shape.ndim();
  if (normalized_shape.empty() || leading < 0 ||
      !std::equal(normalized_shape.begin(), normalized_shape.end(), x.shape().begin() + leading)) {
    fail("{}: {} is not the shape of the last axes of {}", caller, normalized_shape, x.spec());
  }
  return leading;
}

void check_norm(const Call& call) {
  check_input(call.op.name, call[0], call.attrs.as<NormAttrs>().eps);
  require_ndim(call, 0, 2, &call.op == &prim::layer_norm ? 2 : max_ndim);
  const TensorSpec per_channel = call.result({call[0].shape()[1]}, compute_dtype(call[0].dtype()));
  for (size_t i = 1; i < call.inputs.size(); ++i) require_input(call, i, per_channel);
}

void check_norm_backward(const Call& call) {
  const Op& forward = &call.op == &prim::layer_norm_backward ? prim::layer_norm : prim::batch_norm;
  const Specs outputs = require_forward(call, forward, {call[1].spec(), call[2].spec(), call[2].spec()});
  require_input(call, 3, outputs[1]);
  require_input(call, 4, outputs[2]);
}

}  // namespace

constinit const Op prim::batch_norm{
    .name = "batch_norm",
    .arity = 3,
    .attributes = layout_of<NormAttrs>(),
    .check = check_norm,
    .infer = infer_forward,
    .auxiliary_outputs = 2,
    .keep = norm_keep,
    .joint_vjp = norm_rule<prim::batch_norm_backward>,
    .decompose = decompose_forward,
    .batch = batch_as_channels,
};

constinit const Op prim::batch_norm_backward{
    .name = "batch_norm_backward",
    .arity = 5,
    .attributes = layout_of<NormAttrs>(),
    .check = check_norm_backward,
    .infer = infer_backward,
    .decompose = decompose_backward,
    .batch = batch_as_channels,
};

// The inputs are (x, weight, bias, mean, variance).
constinit const Op prim::batch_norm_inference{
    .name = "batch_norm_inference",
    .arity = 5,
    .attributes = layout_of<NormAttrs>(),
    .check = check_norm,
    .infer = like_floating_input,
    .decompose = decompose_inference,
    .batch = batch_as_channels,
};

constinit const Op prim::layer_norm{
    .name = "layer_norm",
    .arity = 3,
    .attributes = layout_of<NormAttrs>(),
    .check = check_norm,
    .infer = infer_forward,
    .auxiliary_outputs = 2,
    .keep = norm_keep,
    .joint_vjp = norm_rule<prim::layer_norm_backward>,
    .decompose = decompose_forward,
    .batch = batch_as_rows,
};

constinit const Op prim::layer_norm_backward{
    .name = "layer_norm_backward",
    .arity = 5,
    .attributes = layout_of<NormAttrs>(),
    .check = check_norm_backward,
    .infer = infer_backward,
    .decompose = decompose_backward,
};

BatchNormResult batch_norm(const Tensor& x, const NormOptions& options) {
  const Affine affine("batch_norm", x, channels_of("batch_norm", x), options);
  Tensors results = dispatch(prim::batch_norm, {&x, &affine.weight, &affine.bias}, affine.attrs);
  return {std::move(results[0]), std::move(results[1]), std::move(results[2])};
}

Tensor batch_norm(const Tensor& x, const Tensor& mean, const Tensor& variance, const NormOptions& options) {
  const Shape channels = channels_of("batch_norm", x);
  const Affine affine("batch_norm", x, channels, options);
  const Tensor centre = parameter("batch_norm", "mean", mean, x, channels);
  const Tensor spread = parameter("batch_norm", "variance", variance, x, channels);
  return dispatch_one(prim::batch_norm_inference, {&x, &affine.weight, &affine.bias, &centre, &spread}, affine.attrs);
}

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const NormOptions& options) {
  const int64_t leading = leading_axes("layer_norm", x, normalized_shape);
  const Affine affine("layer_norm", x, normalized_shape, options);
  int64_t row_count = 1;
  for (int64_t axis = 0; axis < leading; ++axis) row_count *= x.shape()[axis];
  const Tensor rows = reshape(autocast::widened(x), {row_count, affine.weight.size()});
  return reshape(dispatch_one(prim::layer_norm, {&rows, &affine.weight, &affine.bias}, affine.attrs), x.shape());
}

Tensor group_norm(const Tensor& x, int64_t groups, const NormOptions& options) {
  const Shape channels = channels_of("group_norm", x);
  check_input("group_norm", x, options.eps);
  if (groups < 1 || channels[0] % groups != 0) {
    fail("group_norm: cannot split the {} channels of {} into {} groups", channels[0], x.spec(), groups);
  }
  const auto per_channel = [&](std::string_view role, const Tensor& given) {
    return along_axis_one(parameter("group_norm", role, given, x, channels), x);
  };
  const Tensor input = autocast::widened(x);
  Tensor y = in_compute_dtype(input);
  if (x.size() > 0) {
    // Each group of each example is a channel.
    y = reshape(batch_norm(reshape(y, {1, x.shape()[0] * groups, -1}), {.eps = options.eps}).output, x.shape());
  }
  if (options.weight.defined()) y = std::move(y) * per_channel("weight", options.weight);
  if (options.bias.defined()) y = std::move(y) + per_channel("bias", options.bias);
  return y.astype(input.dtype());
}

Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const RmsNormOptions& options) {
  Shape axes;
  for (int64_t axis = leading_axes("rms_norm", x, normalized_shape); axis < x.ndim(); ++axis) axes.push_back(axis);
  check_input("rms_norm", x, options.eps.value_or(0));
  const Tensor input = autocast::widened(x), wide = in_compute_dtype(input);
  Tensor y = wide * rsqrt(mean(square(wide), axes, true) + options.eps.value_or(finfo(wide.dtype()).eps));
  if (options.weight.defined()) {
    y = std::move(y) * reshape(parameter("rms_norm", "weight", options.weight, x, normalized_shape), normalized_shape);
  }
  return y.astype(input.dtype());
}

}  // namespace reel
