// scaled_dot_product_attention: it checks its arguments, and brings them into the form that the primitives take.

#include "reel/ops/attention.h"

#include <algorithm>
#include <cmath>

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/core/variable_lock.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/index_tensors.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/networks/attention_call.h"
#include "reel/ops/random.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

constexpr std::string_view caller = "scaled_dot_product_attention";

// How many heads of the query share each head of the key and the value.
int64_t group_size(const TensorSpec& query, const TensorSpec& key, const TensorSpec& value) {
  if (std::min({query.ndim(), key.ndim(), value.ndim()}) < 4) return 1;
  const int64_t heads = key.shape[-3];
  const bool divides = heads > 0 && value.shape[-3] == heads && query.shape[-3] % heads == 0;
  return divides ? std::max<int64_t>(query.shape[-3] / heads, 1) : 1;
}

// Checks the operands, and returns the leading axes of the result.
Shape check_operands(const TensorSpec& query, const TensorSpec& key, const TensorSpec& value, const Tensor& mask) {
  std::optional<Shape> leading = Shape{};
  const bool is_grouped = group_size(query, key, value) > 1;
  for (const TensorSpec* spec : {&query, &key, &value}) {
    require_floating(caller, *spec);
    require_same_dtype(caller, query, *spec);
    if (spec->ndim() < 2) fail("{}: {} is not [..., positions, features]", caller, *spec);
    Shape own(spec->shape.begin(), spec->shape.end() - 2);
    if (is_grouped) own[-1] = query.shape[-3];
    if (leading) leading = broadcast_shapes(*leading, own);
  }
  if (!leading || query.shape[-1] != key.shape[-1] || key.shape[-2] != value.shape[-2]) {
    fail("{}: the query {}, the key {} and the value {} must be [..., L, E], [..., S, E] and [..., S, V]{}", caller,
         query, key, value, leading ? "" : ", with leading axes that broadcast, or key heads that divide the query's");
  }
  const Shape scores = followed_by(*leading, {query.shape[-2], key.shape[-2]});
  if (mask.defined() && (is_integer(mask.dtype()) || !broadcasts_to(mask.shape(), scores))) {
    fail("{}: the mask is {}, but must be bool or floating-point, and broadcast to {}", caller, mask.spec(), scores);
  }
  return std::move(*leading);
}

ExtendedAttentionAttrs checked_attrs(const AttentionOptions& options, int64_t features) {
  const double scale = options.scale.value_or(1 / std::sqrt(std::max<double>(static_cast<double>(features), 1)));
  if (!std::isfinite(scale)) fail("{}: the scale is {}, but must be finite", caller, scale);
  if (!(options.dropout >= 0 && options.dropout <= 1)) {
    fail("{}: the dropout probability is {}, but must be from 0 to 1", caller, options.dropout);
  }
  if (options.window && *options.window < 1) {
    fail("{}: the window is {}, but must be at least 1", caller, *options.window);
  }
  return {scale, options.causal, std::min(options.window.value_or(0), AttentionCall::farthest), options.dropout,
          options.key_lengths.defined()};
}

// A length for each sequence of the batch, into which all the leading axes but the last are merged.
Tensor lengths_of_batch(const Tensor& lengths, const Shape& leading, int64_t keys) {
  const int64_t count = leading[0];
  if (!is_integer(lengths.dtype()) || !broadcasts_to(lengths.shape(), {count})) {
    fail("{}: the key_lengths are {}, but must be 1 or {} integers", caller, lengths.spec(), count);
  }
  Tensor wide = flatten(as_indices(caller, lengths));
  if (!is_on_host(wide)) {
    const Tensor valid = arange(keys + 1, DType::i64, wide.device());
    wide = dispatch_one(prim::gather, {&valid, &wide}, GatherAttrs{0, /*labels=*/true});
  } else if (const auto bad = find_outside(wide, 0, keys + 1)) {
    fail("{}: a length is {}, but there are {} keys", caller, *bad, keys);
  }
  const Shape batch = with_size(leading, -1, 1);
  return flatten(broadcast_to(reshape(wide, with_size(Shape(batch.size(), 1), 0, wide.size())), batch));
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
  Shape own = x.shape();
  while (own.ndim() < leading.ndim() + 2) own.insert(own.begin(), 1);
  if (is_mask) leading[-1] = own[-3];
  if (is_mask && std::all_of(own.begin(), own.end() - 3, [](int64_t size) { return size == 1; })) {
    return reshape(x, {1, own[-3], own[-2], own[-1]});
  }
  return flatten(broadcast_to(x, followed_by(leading, {own[-2], own[-1]})), 0, -4);
}

// Returns the generator's state, and moves the generator past the f32 numbers for a tensor of this shape. It makes four
// of those from each count.
Tensor reserve_numbers(const Shape& shape, Device device) {
  const int64_t count = TensorSpec::row_major(caller, shape, DType::f32).size();
  const Variable generator = random::state(device);
  const VariableLock lock({&generator, 1});
  const Tensor state = generator;
  generator.assign(state + arange(2, DType::i64, device) * ((count + 3) / 4));
  return expand_dims(state, 0);
}

// The last query sees all the keys, so the heads of a group can pass for several queries of one head. A kernel then
// reads the keys only once.
Tensor attend_to_all(Tensors inputs, ExtendedAttentionAttrs attrs) {
  const Shape q = inputs[0].shape();
  const int64_t heads = inputs[1].shape()[1];
  inputs[0] = reshape(inputs[0], {q[0], heads, q[1] / heads, q[3]});
  attrs.causal = false;
  return dispatch_all(prim::extended_attention, inputs, attrs)[0];
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  Tensors inputs{autocast::narrowed(query), autocast::narrowed(key), autocast::narrowed(value)};
  const Autocast exact(std::nullopt);
  Shape leading = check_operands(inputs[0].spec(), inputs[1].spec(), inputs[2].spec(), options.mask);
  const Shape result = followed_by(leading, {query.shape()[-2], value.shape()[-1]});
  const ExtendedAttentionAttrs attrs = checked_attrs(options, query.shape()[-1]);
  const int64_t group = group_size(query.spec(), key.spec(), value.spec());

  Tensor mask = options.mask;
  if (mask.defined() && is_floating(mask.dtype())) mask = as_bias(mask, inputs[0].dtype());
  if (attrs.has_lengths && leading.ndim() == 1) {  // The only leading axis has the lengths, so it is the batch.
    leading.push_back(1);
    for (Tensor* x : {&inputs[0], &inputs[1], &inputs[2], &mask}) {
      if (x->defined() && x->ndim() == 3) *x = expand_dims(*x, 1);
    }
  }
  while (leading.ndim() < 2) leading.insert(leading.begin(), 1);
  for (size_t i = 0; i < 3; ++i) {
    inputs[i] = with_four_axes(inputs[i], with_size(leading, -1, leading[-1] / (i == 0 ? 1 : group)));
  }
  if (attrs.has_lengths) inputs.push_back(lengths_of_batch(options.key_lengths, leading, key.shape()[-2]));
  if (attrs.dropout > 0)
    inputs.push_back(reserve_numbers(with_size(inputs[0].shape(), 3, key.shape()[-2]), query.device()));
  const bool is_plain = inputs.size() == 3 && group == 1 && attrs.window == 0;
  if (mask.defined()) inputs.push_back(with_four_axes(mask, leading, true));

  if (attrs.has_lengths && inputs.size() == 4 && group > 1 && attrs.window == 0 && query.shape()[-2] == 1) {
    return reshape(attend_to_all(std::move(inputs), attrs), result);
  }
  return reshape(is_plain ? dispatch_all(prim::attention, inputs, AttentionAttrs{attrs.scale, attrs.causal})[0]
                          : dispatch_all(prim::extended_attention, inputs, attrs)[0],
                 result);
}

}  // namespace reel
