// The records of the attention primitives. attention_call.h lists their inputs and outputs.

#include <algorithm>
#include <cmath>

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/indexing.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/matmul.h"
#include "reel/ops/networks/attention_call.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

constexpr std::string_view caller = "scaled_dot_product_attention";

// The inputs of a call, as plain attention takes them: there is a head of keys and values for each head of queries,
// and one mask hides all that a query does not see.
struct Operands : AttentionCall {
  Operands(const Op& op, const Attrs& attrs, std::span<const Tensor* const> inputs)
      : AttentionCall(op, attrs, inputs.size()),
        queries(*inputs[query]),
        keys(*inputs[query + 1]),
        values(*inputs[query + 2]),
        bias(has_mask ? *inputs[mask] : Tensor()),
        key_heads(keys.shape()[1]) {
    const Shape& shape = queries.shape();
    const auto positions = [&](const Tensor& x) { return arange(x.shape()[2], DType::i64, x.device()); };
    Tensor places = expand_dims(positions(queries), 1);
    if (has_lengths) {
      const Tensor ends = reshape(clip(*inputs[lengths], 0, farthest), {shape[0], 1, 1, 1});
      const Tensor exists = positions(keys) < ends;
      places = places + (ends - shape[2]);
      hide_unless(exists);
      if (std::exchange(causal, false)) hide_unless(positions(keys) <= places);
      for (Tensor* x : {&keys, &values}) *x = where(matrix_transpose(exists), *x, 0);  // A weight of 0 hides no NaN.
    }
    if (window > 0) hide_unless(abs(positions(keys) - places) < window);
    if (key_heads != shape[1]) {
      for (Tensor* x : {&keys, &values}) *x = repeat(*x, shape[1] / key_heads, 1);
    }
    if (dropout > 0) stream_states = *inputs[states];
  }
  explicit Operands(const Call& call) : Operands(call.op, call.attrs, call.inputs) {}

  void hide_unless(Tensor seen) {
    while (seen.ndim() < 4) seen = expand_dims(seen, 0);
    bias = !bias.defined() ? seen : is_floating(bias.dtype()) ? where(seen, bias, -INFINITY) : logical_and(seen, bias);
  }

  // Whether the call has features that a device's kernel may lack, although it has one for the operands as they are
  // now.
  bool is_simplified() const {
    return is_extended && (dropout == 0 || has_lengths || window > 0 || key_heads != queries.shape()[1]);
  }

  ExtendedAttentionAttrs plain_attrs() const { return {.scale = scale, .causal = causal, .dropout = dropout}; }

  // Dispatches attention or its backward op, with the states and the mask after `inputs`.
  Tensors dispatch_plain(Tensors inputs) const {
    if (dropout > 0) inputs.push_back(stream_states);
    if (bias.defined()) inputs.push_back(bias);
    if (dropout > 0) {
      return dispatch_all(is_backward ? prim::extended_attention_backward : prim::extended_attention, inputs,
                          plain_attrs());
    }
    return dispatch_all(is_backward ? prim::attention_backward : prim::attention, inputs,
                        AttentionAttrs{scale, causal});
  }

  // Dropout's factor for each weight. It is undefined without dropout.
  Tensor dropout_factors() const {
    if (dropout == 0) return {};
    const Tensor factor = full({}, boost(), compute_dtype(queries.dtype()), queries.device());
    const Tensors inputs{zeros_like(queries), zeros_like(keys), zeros_like(values), stream_states};
    return dispatch_all(prim::attention_dropout, inputs, plain_attrs())[0].astype(factor.dtype()) * factor;
  }

  // The gradient of the given keys or values, from that of their repeats.
  Tensor summed_by_group(const Tensor& gradient) const {
    const Shape& s = gradient.shape();
    if (s[1] == key_heads) return gradient;
    return sum(reshape(gradient, {s[0], key_heads, s[1] / key_heads, s[2], s[3]}), 2);
  }

  Tensor queries, keys, values, bias;
  Tensor stream_states;
  int64_t key_heads;
};

// The attention weights, which are the softmax of the scores. They are all held in memory, in the compute dtype.
struct Weights {
  explicit Weights(const Operands& x) : factors(x.dropout_factors()) {
    Tensor scores = matmul(in_compute_dtype(x.queries), matrix_transpose(in_compute_dtype(x.keys))) * x.scale;
    if (x.bias.defined()) scores = is_floating(x.bias.dtype()) ? scores + x.bias : where(x.bias, scores, -INFINITY);
    if (x.causal) {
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

  Tensor dropped(const Tensor& weights) const { return factors.defined() ? weights * factors : weights; }

  // The gradient of the scores, from that of the output.
  Tensor score_gradient(const Tensor& grad, const Operands& x) const {
    const Tensor of_weights = dropped(matmul(in_compute_dtype(grad), matrix_transpose(in_compute_dtype(x.values))));
    return values * (of_weights - sum(values * of_weights, -1, true));
  }

  Tensor factors;
  Tensor values;
  Tensor log_total;
};

void check_extensions(const Call& call, const AttentionCall& at) {
  if (at.window < 0 || at.window > at.farthest || !(at.dropout >= 0 && at.dropout <= 1)) {
    fail("{}: the window is {} and the dropout {}, which are out of range", call.op.name, at.window, at.dropout);
  }
  if (call.inputs.size() != at.mask + (at.has_mask ? 1 : 0)) {
    fail("{}: its attributes do not fit its {} inputs", call.op.name, call.inputs.size());
  }
  const int64_t batch = call[at.query].shape()[0];
  if (at.has_lengths) require_input(call, at.lengths, call.result({batch}, DType::i64));
  if (at.dropout == 0) return;
  const int64_t streams = call[at.states].size() / 2;
  require_input(call, at.states, call.result({streams, 2}, DType::i64));
  if (streams == 0 ? batch > 0 : batch % streams != 0)
    fail("{}: {} streams do not divide {} sequences", call.op.name, streams, batch);
}

// The two shape rules check everything that the kernels rely on, so these ops need no `check`.
Specs infer_forward(const Call& call) {
  const AttentionCall at(call.op, call.attrs, call.inputs.size());
  const TensorSpec &query = call[at.query].spec(), &key = call[at.query + 1].spec(), &value = call[at.query + 2].spec();
  require_floating(caller, query);
  for (const TensorSpec* spec : {&query, &key, &value}) {
    if (spec->ndim() != 4) fail("{}: {} does not have 4 axes", call.op.name, *spec);
    require_same_dtype(caller, query, *spec);
  }
  check_extensions(call, at);
  const Shape& q = query.shape;
  const bool is_grouped = at.is_extended && key.shape[1] > 0 && q[1] > 0 && q[1] % key.shape[1] == 0;
  const int64_t heads = is_grouped ? key.shape[1] : q[1], keys = key.shape[2];
  require_shape(call.op.name, "key", key, {q[0], heads, keys, q[3]});
  require_shape(call.op.name, "value", value, {q[0], heads, keys, value.shape[3]});
  if (at.has_mask) {
    const TensorSpec& mask = call[at.mask].spec();
    if (mask.dtype != DType::boolean) require_same_dtype(caller, query, mask);
    if (mask.ndim() != 4 || !broadcasts_to(mask.shape, {q[0], q[1], q[2], keys})) {
      fail("{}: the mask {} does not fit the query {} and the key {}", call.op.name, mask, query, key);
    }
  }
  return {call.result({q[0], q[1], q[2], value.shape[3]}, query.dtype),
          call.result({q[0], q[1], q[2]}, compute_dtype(query.dtype))};
}

Specs infer_backward(const Call& call) {
  const Specs forward = infer_forward(call);
  for (const auto& [input, output] : {std::pair{0, 0}, {4, 0}, {5, 1}}) {
    require_shape(call.op.name, "gradient or a saved result", call[input].spec(), forward[output].shape);
    require_same_dtype(call.op.name, call[input].spec(), forward[output]);
  }
  Specs gradients;
  for (size_t i = 1; i <= 3; ++i) gradients.push_back(call.result(call[i].shape(), call[i].dtype()));
  return gradients;
}

Tensors decompose_forward(const Call& call) {
  const Operands x(call);
  if (x.is_simplified()) return x.dispatch_plain({x.queries, x.keys, x.values});
  const Weights weights(x);
  return {matmul(weights.dropped(weights.values), in_compute_dtype(x.values)).astype(call[0].dtype()),
          weights.log_total};
}

// The weights are computed again, so that higher derivatives see how they depend on the query and the key.
Tensors decompose_backward(const Call& call) {
  const Operands x(call);
  const Tensor& grad = call[0];
  Tensors found;
  if (x.is_simplified()) {
    found = x.dispatch_plain({grad, x.queries, x.keys, x.values, call[4], call[5]});
  } else {
    const Weights weights(x);
    const Tensor scaled = weights.score_gradient(grad, x) * x.scale;
    found = {matmul(scaled, in_compute_dtype(x.keys)), matmul(matrix_transpose(scaled), in_compute_dtype(x.queries)),
             matmul(matrix_transpose(weights.dropped(weights.values)), in_compute_dtype(grad))};
  }
  for (size_t i = 0; i < 3; ++i) found[i] = (i == 0 ? found[i] : x.summed_by_group(found[i])).astype(grad.dtype());
  return found;
}

void check_dropout(const Call& call) {
  const auto attrs = call.attrs.as<ExtendedAttentionAttrs>();
  if (attrs.dropout == 0 || attrs.window != 0) fail("{}: it needs dropout, and takes no window", call.op.name);
  infer_forward({prim::extended_attention, call.inputs, call.attrs});
  require_shape(call.op.name, "key", call[1].spec(), with_size(call[0].shape(), 2, call[1].shape()[2]));
}

Tensors decompose_dropout(const Call& call) {
  const TensorSpec kept = call.op.infer(call)[0];
  const RandomAttrs draws{kept.size() / std::max<int64_t>(call[3].shape()[0], 1), DType::f32};
  const Tensor numbers = reshape(dispatch(prim::random_uniform, {&call[3]}, draws)[1], kept.shape);
  return {(numbers >= call.attrs.as<ExtendedAttentionAttrs>().dropout).astype(DType::f32)};
}

Tensors rule(Vjp& v) {
  InlineVector<const Tensor*, 8> inputs{&v.grad(), &v.input(0), &v.input(1), &v.input(2), &v.output(0), &v.output(1)};
  for (size_t i = 3; i < v.input_count(); ++i) inputs.push_back(&v.input(i));
  const Call backward{&v.op() == &prim::attention ? prim::attention_backward : prim::extended_attention_backward,
                      inputs, v.attrs()};
  Tensors gradients = dispatch(backward);
  gradients.resize(v.input_count());
  if (const size_t mask = v.input_count() - 1; mask >= 3 && is_floating(v.input(mask).dtype()) && v.wants(mask)) {
    const Operands x(backward);
    gradients[mask] = sum_to(Weights(x).score_gradient(v.grad(), x), v.input(mask).shape()).astype(v.grad().dtype());
  }
  return gradients;
}

// The examples become more sequences of the batch. A mask that all sequences share stays as it is.
Tensors batch_attention(const Batch& b) {
  Tensors inputs = batching::stacked(b);
  const AttentionCall at(b.call.op, b.call.attrs, inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    Shape shape = inputs[i].shape();
    if (i == at.mask) shape[1] = b.call[0].shape()[0];
    inputs[i] =
        i == at.mask && !b.has(i) && b[i].shape()[0] == 1 ? b[i] : batching::merged(broadcast_to(inputs[i], shape));
  }
  return batching::unmerged(b, dispatch_all(b.call.op, inputs, b.call.attrs));
}

constexpr Op forward_op(std::string_view name, size_t most_inputs, AttrLayout attributes) {
  return {.name = name,
          .arity = {3, most_inputs},
          .attributes = attributes,
          .infer = infer_forward,
          .auxiliary_outputs = 1,
          .keep = {.inputs = Positions::all(), .outputs = true, .auxiliary_outputs = true},
          .joint_vjp = rule,
          .decompose = decompose_forward,
          .batch = batch_attention};
}

constexpr Op backward_op(std::string_view name, size_t most_inputs, AttrLayout attributes) {
  return {.name = name,
          .arity = {6, most_inputs},
          .attributes = attributes,
          .infer = infer_backward,
          .decompose = decompose_backward,
          .batch = batch_attention};
}

}  // namespace

// Takes (query, key, value, states), and returns which weights extended_attention keeps for inputs of those specs, as
// f32 zeros and ones. A device whose attention kernels draw numbers of their own has a kernel for this op too. So a
// decomposition drops the same weights as those kernels do.
constinit const Op prim::attention_dropout{
    .name = "attention_dropout",
    .arity = 4,
    .attributes = layout_of<ExtendedAttentionAttrs>(),
    .check = check_dropout,
    .infer = [](const Call& call) -> Specs {
      return {call.result(with_size(call[0].shape(), 3, call[1].shape()[2]), DType::f32)};
    },
    .decompose = decompose_dropout,
    .batch = batching::over_first_axis,
};

constinit const Op prim::attention = forward_op("attention", 4, layout_of<AttentionAttrs>());
constinit const Op prim::attention_backward = backward_op("attention_backward", 7, layout_of<AttentionAttrs>());
constinit const Op prim::extended_attention = forward_op("extended_attention", 6, layout_of<ExtendedAttentionAttrs>());
constinit const Op prim::extended_attention_backward =
    backward_op("extended_attention_backward", 9, layout_of<ExtendedAttentionAttrs>());

}  // namespace reel
