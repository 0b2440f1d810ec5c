// ops/internal/primitives.h lists the inputs and the outputs of the two primitives.

#include "reel/ops/attention.h"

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
#include "reel/ops/internal/shapes.h"
#include "reel/ops/matmul.h"
#include "reel/ops/random.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

constexpr std::string_view caller = "scaled_dot_product_attention";

Tensor optional_input(const Call& call, size_t i) { return i < call.inputs.size() ? call[i] : Tensor(); }

// The attention weights, which are the softmax of the scores. They are all held in memory, in the compute dtype.
struct Weights {
  Weights(const Tensor& query, const Tensor& key, const Tensor& mask, AttentionAttrs attrs) {
    Tensor scores = matmul(in_compute_dtype(query), matrix_transpose(in_compute_dtype(key))) * attrs.scale;
    if (mask.defined()) scores = mask.dtype() == DType::boolean ? where(mask, scores, -INFINITY) : scores + mask;
    if (attrs.causal) {
      const auto positions = [&](int64_t axis) { return arange(scores.shape()[axis], {}, scores.device()); };
      scores = where(expand_dims(positions(-2), 1) >= positions(-1), scores, -INFINITY);
    }
    // A row whose scores are all -inf is neither shifted nor divided, so its weights stay 0 and have finite
    // derivatives.
    const Tensor peak =
        scores.shape()[-1] > 0 ? max(stop_gradient(scores), -1, true) : full_like(sum(scores, -1, true), -INFINITY);
    const Tensor blind = peak == -INFINITY;
    const Tensor exponentials = exp(scores - where(blind, 0, peak));
    const Tensor total = where(blind, 1, sum(exponentials, -1, true));
    values = exponentials / total;
    log_total = squeeze(peak + log(total), -1);
  }

  // The gradient of the scores, from that of the output.
  Tensor score_gradient(const Tensor& grad, const Tensor& value) const {
    const Tensor weight_gradient = matmul(in_compute_dtype(grad), matrix_transpose(in_compute_dtype(value)));
    return values * (weight_gradient - sum(values * weight_gradient, -1, true));
  }

  Tensor values;
  Tensor log_total;
};

// The two shape rules check everything that the kernels rely on, so these ops need no `check`. The query is input
// `first`, and the mask, if any, is input `mask`.
Specs infer_from(const Call& call, size_t first, size_t mask) {
  const TensorSpec &query = call[first].spec(), &key = call[first + 1].spec(), &value = call[first + 2].spec();
  require_floating(caller, query);
  for (const TensorSpec* spec : {&query, &key, &value}) {
    if (spec->ndim() != 4) fail("{}: {} does not have 4 axes", call.op.name, *spec);
    require_same_dtype(caller, query, *spec);
  }
  const Shape& q = query.shape;
  const int64_t keys = key.shape[2];
  require_shape(call.op.name, "key", key, {q[0], q[1], keys, q[3]});
  require_shape(call.op.name, "value", value, {q[0], q[1], keys, value.shape[3]});
  if (const Tensor given = optional_input(call, mask); given.defined()) {
    if (given.dtype() != DType::boolean) require_same_dtype(caller, query, given.spec());
    if (given.ndim() != 4 || !broadcasts_to(given.shape(), {q[0], q[1], q[2], keys})) {
      fail("{}: the mask {} does not fit the query {} and the key {}", call.op.name, given.spec(), query, key);
    }
  }
  return {call.result({q[0], q[1], q[2], value.shape[3]}, query.dtype),
          call.result({q[0], q[1], q[2]}, compute_dtype(query.dtype))};
}

Specs infer_backward(const Call& call) {
  const Specs forward = infer_from(call, 1, 6);
  for (const auto& [input, output] : {std::pair{0, 0}, {4, 0}, {5, 1}}) {
    require_shape(call.op.name, "gradient or a saved result", call[input].spec(), forward[output].shape);
    require_same_dtype(call.op.name, call[input].spec(), forward[output]);
  }
  Specs gradients;
  for (size_t i = 1; i <= 3; ++i) gradients.push_back(call.result(call[i].shape(), call[i].dtype()));
  return gradients;
}

Tensors decompose_forward(const Call& call) {
  const Weights weights(call[0], call[1], optional_input(call, 3), call.attrs.as<AttentionAttrs>());
  return {matmul(weights.values, in_compute_dtype(call[2])).astype(call[0].dtype()), weights.log_total};
}

// The weights are computed again, so that higher derivatives see how they depend on the query and the key.
Tensors decompose_backward(const Call& call) {
  const auto attrs = call.attrs.as<AttentionAttrs>();
  const Tensor &grad = call[0], &query = call[1], &key = call[2], &value = call[3];
  const Weights weights(query, key, optional_input(call, 6), attrs);
  const Tensor scaled = weights.score_gradient(grad, value) * attrs.scale;
  const auto product = [&](const Tensor& a, const Tensor& b) {
    return matmul(a, in_compute_dtype(b)).astype(query.dtype());
  };
  return {product(scaled, key), product(matrix_transpose(scaled), query),
          product(matrix_transpose(weights.values), grad)};
}

Tensors rule(Vjp& v) {
  InlineVector<const Tensor*, 8> inputs{&v.grad(), &v.input(0), &v.input(1), &v.input(2), &v.output(0), &v.output(1)};
  if (v.input_count() == 3) return dispatch(Call{prim::attention_backward, inputs, v.attrs()});
  const Tensor& mask = v.input(3);
  inputs.push_back(&mask);
  Tensors gradients = dispatch(Call{prim::attention_backward, inputs, v.attrs()});
  gradients.emplace_back();
  if (v.wants(3)) {
    const Weights weights(v.input(0), v.input(1), mask, v.attrs().as<AttentionAttrs>());
    gradients[3] = sum_to(weights.score_gradient(v.grad(), v.input(2)), mask.shape()).astype(mask.dtype());
  }
  return gradients;
}

// The examples become more sequences of the batch. A mask that all sequences share stays as it is.
Tensors batch_attention(const Batch& b) {
  Tensors inputs = batching::stacked(b);
  const size_t mask = &b.call.op == &prim::attention ? 3 : 6;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Shape shape = inputs[i].shape();
    shape[1] = b.call[0].shape()[0];
    inputs[i] =
        i == mask && !b.has(i) && b[i].shape()[0] == 1 ? b[i] : batching::merged(broadcast_to(inputs[i], shape));
  }
  return batching::unmerged(b, dispatch_all(b.call.op, inputs, b.call.attrs));
}

// Checks the operands, and returns the leading axes of the result.
Shape check_operands(const TensorSpec& query, const TensorSpec& key, const TensorSpec& value, const Tensor& mask) {
  std::optional<Shape> leading = Shape{};
  for (const TensorSpec* spec : {&query, &key, &value}) {
    require_floating(caller, *spec);
    require_same_dtype(caller, query, *spec);
    if (spec->ndim() < 2) fail("{}: {} is not [..., positions, features]", caller, *spec);
    if (leading) leading = broadcast_shapes(*leading, {spec->shape.begin(), spec->shape.end() - 2});
  }
  if (!leading || query.shape[-1] != key.shape[-1] || key.shape[-2] != value.shape[-2]) {
    fail("{}: the query {}, the key {} and the value {} must be [..., L, E], [..., S, E] and [..., S, V]", caller,
         query, key, value);
  }
  const Shape scores = followed_by(*leading, {query.shape[-2], key.shape[-2]});
  if (mask.defined() && (is_integer(mask.dtype()) || !broadcasts_to(mask.shape(), scores))) {
    fail("{}: the mask is {}, but must be bool or floating-point, and broadcast to {}", caller, mask.spec(), scores);
  }
  return std::move(*leading);
}

// Converts a mask to `dtype`, and keeps finite values finite. Otherwise a row of -1e9 would become a row of -inf, which
// attends to no key.
Tensor as_bias(const Tensor& mask, DType dtype) {
  if (mask.dtype() == dtype || dtype == DType::f64) return mask.astype(dtype);
  const double limit = std::min(finfo(dtype).max, 0x1p120);  // 2^120 leaves a kernel room to scale the scores.
  const Tensor wide = in_compute_dtype(mask);
  return where(isinf(wide), wide, clip(wide, -limit, limit)).astype(dtype);
}

// Broadcasts the leading axes of `x`, and reshapes them to [batch, heads]. A mask keeps a size of 1 wherever it can.
Tensor with_four_axes(const Tensor& x, Shape leading, bool is_mask = false) {
  while (leading.ndim() < 2) leading.insert(leading.begin(), 1);
  Shape own = x.shape();
  while (own.ndim() < leading.ndim() + 2) own.insert(own.begin(), 1);
  if (is_mask) leading[-1] = own[-3];
  if (is_mask && std::all_of(own.begin(), own.end() - 3, [](int64_t size) { return size == 1; })) {
    return reshape(x, {1, own[-3], own[-2], own[-1]});
  }
  return flatten(broadcast_to(x, followed_by(leading, {own[-2], own[-1]})), 0, -4);
}

}  // namespace

constinit const Op prim::attention{
    .name = "attention",
    .arity = {3, 4},
    .attributes = layout_of<AttentionAttrs>(),
    .infer = [](const Call& call) { return infer_from(call, 0, 3); },
    .auxiliary_outputs = 1,
    .keep = {.inputs = Positions::all(), .outputs = true, .auxiliary_outputs = true},
    .joint_vjp = rule,
    .decompose = decompose_forward,
    .batch = batch_attention,
};

constinit const Op prim::attention_backward{
    .name = "attention_backward",
    .arity = {6, 7},
    .attributes = layout_of<AttentionAttrs>(),
    .infer = infer_backward,
    .decompose = decompose_backward,
    .batch = batch_attention,
};

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  const Tensor q = autocast::narrowed(query), k = autocast::narrowed(key), v = autocast::narrowed(value);
  const Autocast exact(std::nullopt);
  const Shape leading = check_operands(q.spec(), k.spec(), v.spec(), options.mask);
  const double features = std::max<double>(static_cast<double>(q.shape()[-1]), 1);
  const AttentionAttrs attrs{options.scale.value_or(1 / std::sqrt(features)), options.causal};
  if (!std::isfinite(attrs.scale)) fail("{}: the scale is {}, but must be finite", caller, attrs.scale);

  Tensors inputs{with_four_axes(q, leading), with_four_axes(k, leading), with_four_axes(v, leading)};
  Tensor mask = options.mask;
  if (mask.defined()) {
    mask = with_four_axes(is_floating(mask.dtype()) ? as_bias(mask, q.dtype()) : mask, leading, true);
  }
  Tensor output;
  if (options.dropout != 0) {
    const Tensor kept = dropout(Weights(inputs[0], inputs[1], mask, attrs).values, options.dropout);
    output = matmul(kept, in_compute_dtype(inputs[2])).astype(q.dtype());
  } else if (mask.defined()) {
    output = dispatch_one(prim::attention, {&inputs[0], &inputs[1], &inputs[2], &mask}, attrs);
  } else {
    output = dispatch_one(prim::attention, {&inputs[0], &inputs[1], &inputs[2]}, attrs);
  }
  return reshape(output, followed_by(leading, {q.shape()[-2], v.shape()[-1]}));
}

}  // namespace reel
