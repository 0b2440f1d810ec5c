#include "reel/nn/attention.h"

#include <array>
#include <cmath>

#include "reel/core/autocast.h"
#include "reel/core/fail.h"
#include "reel/nn/init.h"
#include "reel/nn/initial_values.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/indexing.h"
#include "reel/ops/matmul.h"
#include "reel/ops/random.h"
#include "reel/ops/reduction.h"
#include "reel/ops/slicing.h"
#include "reel/ops/softmax.h"
#include "reel/ops/view.h"

namespace reel::nn {
namespace {

constexpr std::string_view caller = "MultiheadAttention";

int64_t checked_width(int64_t embed_dim, int64_t num_heads, const MultiheadAttentionOptions& options) {
  if (embed_dim < 1 || num_heads < 1 || embed_dim % num_heads != 0) {
    fail("{}: cannot split {} features into {} heads", caller, embed_dim, num_heads);
  }
  if (const int64_t shared = options.num_key_value_heads.value_or(num_heads); shared < 1 || num_heads % shared != 0) {
    fail("{}: {} heads cannot share {} heads of keys and values evenly", caller, num_heads, shared);
  }
  if (options.window && *options.window < 1)
    fail("{}: the window is {}, but must be at least 1", caller, *options.window);
  if (!(options.dropout >= 0 && options.dropout <= 1)) {
    fail("{}: the dropout is {}, but must be from 0 to 1", caller, options.dropout);
  }
  return checked_spec(caller, {embed_dim, embed_dim}, options.dtype).shape[0];
}

bool is_same(const Tensor& a, const Tensor& b) { return &a.node() == &b.node(); }

// Combines two masks for scaled_dot_product_attention. Either may be undefined.
Tensor both(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined()) return a.defined() ? a : b;
  if (is_floating(a.dtype())) return is_floating(b.dtype()) ? a + b : where(b, a, -INFINITY);
  return is_floating(b.dtype()) ? both(b, a) : logical_and(a, b);
}

// Turns the masks into one mask for scaled_dot_product_attention. `queries` is already split into heads.
Tensor combined(const AttentionMasks& masks, const Tensor& queries, int64_t keys) {
  const int64_t batch = queries.shape()[0], heads = queries.shape()[1], count = queries.shape()[2];
  const auto convert = [](std::string_view role, const Tensor& mask, const Shape& usual, const Shape& other) {
    if (is_integer(mask.dtype()) || (mask.shape() != usual && mask.shape() != other)) {
      fail("{}: the {} is {}, but must be bool or floating-point, and {}{}", caller, role, mask.spec(), usual,
           other.ndim() > usual.ndim() ? message(" or {}", other) : "");
    }
    return is_floating(mask.dtype()) ? mask : !mask;
  };
  Tensor pairs = masks.attn_mask, padding = masks.key_padding_mask;
  if (pairs.defined()) {
    pairs = convert("attn_mask", pairs, {count, keys}, {batch * heads, count, keys});
    if (pairs.ndim() == 3) pairs = reshape(pairs, {batch, heads, count, keys});
  }
  if (padding.defined()) {
    padding = convert("key_padding_mask", padding, {batch, keys}, batch == 1 ? Shape{keys} : Shape{batch, keys});
    padding = reshape(padding, {batch, 1, 1, keys});
  }
  return both(pairs, padding);
}

}  // namespace

// The projected queries, keys and values, each [batch, heads, positions, features]. `query` is the unprojected input.
struct MultiheadAttention::Heads {
  Heads(Tensor sequence, Tensor projected, const ProjectedMemory& memory, int64_t key_heads)
      : query(std::move(sequence)), queries(std::move(projected)), keys(memory.keys), values(memory.values) {
    const Shape& q = queries.shape();
    if (keys.ndim() != 4 || keys.shape() != Shape{q[0], key_heads, keys.shape()[2], q[3]} ||
        values.shape() != keys.shape()) {
      fail("{}: as [batch, heads, positions, features], the queries {}, the keys {} and the values {} do not agree",
           caller, queries.spec(), keys.spec(), values.spec());
    }
  }

  Tensor query, queries, keys, values;
};

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t num_heads, const MultiheadAttentionOptions& options)
    : out_proj(checked_width(embed_dim, num_heads, options), embed_dim, {.bias = options.bias, .dtype = options.dtype}),
      width_(embed_dim),
      heads_(num_heads),
      key_heads_(options.num_key_value_heads.value_or(num_heads)),
      options_(options) {
  const auto xavier = [&](int64_t rows, int64_t columns) {
    const TensorSpec spec = checked_spec(caller, {rows, columns}, options.dtype);
    const Variable weight = initial_random(spec, [&] { return zeros(spec.shape, spec.dtype); });
    init::xavier_uniform(weight);
    return weight;
  };
  const int64_t key_width = options.kdim.value_or(width_), value_width = options.vdim.value_or(width_);
  const int64_t shared = width_ / heads_ * key_heads_;
  if (key_width == width_ && value_width == width_) {
    in_proj_weight = xavier(width_ + 2 * shared, width_);
  } else {
    q_proj_weight = xavier(width_, width_);
    k_proj_weight = xavier(shared, key_width);
    v_proj_weight = xavier(shared, value_width);
  }
  if (!options.bias) return;
  in_proj_bias = initial_constant(caller, {width_ + 2 * shared}, 0, options.dtype);
  init::zeros(*out_proj.bias);
}

Parts MultiheadAttention::parts() const {
  return {{"in_proj_weight", in_proj_weight}, {"q_proj_weight", q_proj_weight}, {"k_proj_weight", k_proj_weight},
          {"v_proj_weight", v_proj_weight},   {"in_proj_bias", in_proj_bias},   {"out_proj", out_proj}};
}

// Computes `count` projections of `x`, starting at `first`: 0 is the queries, 1 the keys and 2 the values. The results
// are views of one matrix product.
std::vector<Tensor> MultiheadAttention::projections(const Tensor& x, int64_t first, int64_t count) const {
  const std::array<int64_t, 4> starts{0, heads_, heads_ + key_heads_, heads_ + 2 * key_heads_};  // Counted in heads.
  const int64_t begin = starts[first], end = starts[first + count], features = width_ / heads_;
  const auto rows = [&](const Tensor& all) {
    return count == 3 || !all.defined() ? all : all[Slice(begin * features, end * features)];
  };
  const std::array separate{&q_proj_weight, &k_proj_weight, &v_proj_weight};
  const Tensor weight = in_proj_weight ? rows(*in_proj_weight) : value_if_any(*separate[first]);
  if ((x.ndim() != 2 && x.ndim() != 3) || x.shape()[-1] != weight.shape()[1]) {
    fail("{}: the {} is {}, but must be [{}, {}]", caller, std::array{"query", "key", "value"}[first], x.spec(),
         options_.batch_first ? "batch, positions" : "positions, batch", weight.shape()[1]);
  }
  const bool batch_first = options_.batch_first || x.ndim() == 2;
  const Tensor y = linear(x, weight, rows(value_if_any(in_proj_bias)));
  const Shape shape{x.ndim() == 2 ? 1 : x.shape()[0], x.shape()[-2], end - begin, features};
  const Tensor heads = transpose(reshape(y, shape), batch_first ? Shape{0, 2, 1, 3} : Shape{1, 2, 0, 3});
  if (count == 1) return {heads};
  std::vector<Tensor> parts;
  for (int64_t i = first; i < first + count; ++i) {
    parts.push_back(slice(heads, 1, Slice(starts[i] - begin, starts[i + 1] - begin)));
  }
  return parts;
}

Tensor MultiheadAttention::rotated(const Tensor& heads, Operand first_position) const {
  if (!options_.rotary) return heads;
  const Tensor positions = std::move(first_position) + arange(heads.shape()[2], DType::i64, heads.device());
  return rotary_embedding(heads, positions, *options_.rotary);
}

ProjectedMemory MultiheadAttention::project(const Tensor& key, const Tensor& value) const try {
  if (!in_proj_weight || !is_same(key, value)) return {projections(key, 1, 1)[0], projections(value, 2, 1)[0]};
  const std::vector<Tensor> pair = projections(key, 1, 2);
  return {pair[0], pair[1]};
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, caller, in_proj_weight);
}

MultiheadAttention::Heads MultiheadAttention::heads_of(const Tensor& query, const Tensor& key,
                                                       const Tensor& value) const {
  if (!in_proj_weight || !is_same(query, key) || !is_same(key, value)) {
    return {query, projections(query, 0, 1)[0], project(key, value), key_heads_};
  }
  const std::vector<Tensor> all = projections(query, 0, 3);
  return {query, all[0], {all[1], all[2]}, key_heads_};
}

// Joins the heads' results into a sequence with the layout of `query`, and applies the output projection.
Tensor MultiheadAttention::merged(const Tensor& mixed, const Tensor& query) const {
  const bool batch_first = options_.batch_first || query.ndim() == 2;
  return out_proj(reshape(transpose(mixed, batch_first ? Shape{0, 2, 1, 3} : Shape{2, 0, 1, 3}), query.shape()));
}

Tensor MultiheadAttention::attend(const Heads& heads, const AttentionMasks& masks) const {
  const AttentionOptions options{.mask = combined(masks, heads.queries, heads.keys.shape()[2]),
                                 .causal = masks.is_causal,
                                 .dropout = dropout_now(),
                                 .window = options_.window};
  const Tensor mixed = scaled_dot_product_attention(rotated(heads.queries), rotated(heads.keys), heads.values, options);
  return merged(mixed, heads.query);
}

Tensor MultiheadAttention::operator()(const Tensor& x, const AttentionMasks& masks) const try {
  return attend(heads_of(x, x, x), masks);
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, caller, in_proj_weight);
}

Tensor MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                      const AttentionMasks& masks) const try {
  return attend(heads_of(query, key, value), masks);
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, caller, in_proj_weight);
}

Tensor MultiheadAttention::operator()(const Tensor& query, const ProjectedMemory& memory,
                                      const AttentionMasks& masks) const try {
  return attend({query, projections(query, 0, 1)[0], memory, key_heads_}, masks);
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, caller, in_proj_weight);
}

Tensor MultiheadAttention::operator()(const Tensor& x, const KeyValueCache& cache, const AttentionMasks& masks) const
    try {
  const Heads heads = heads_of(x, x, x);
  const Tensor mask = combined(masks, heads.queries, cache.capacity());
  const Tensor start = reshape(cache.length(), {-1, 1, 1}), queries = rotated(heads.queries, start);
  cache.append(rotated(heads.keys, start), heads.values);
  return merged(cache.attend(queries, {.mask = mask, .dropout = dropout_now(), .window = options_.window}), x);
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, caller, in_proj_weight);
}

KeyValueCache MultiheadAttention::make_cache(int64_t batch, int64_t capacity, bool separate_lengths) const {
  const Variable& weight = in_proj_weight ? *in_proj_weight : *q_proj_weight;
  const DType dtype = weight.dtype() == DType::f64 ? DType::f64 : Autocast::dtype().value_or(weight.dtype());
  return {batch,
          key_heads_,
          capacity,
          width_ / heads_,
          {.dtype = dtype, .device = weight.device(), .separate_lengths = separate_lengths}};
}

AttentionResult MultiheadAttention::with_weights(const Tensor& query, const Tensor& key, const Tensor& value,
                                                 const AttentionMasks& masks) const try {
  const Heads heads = heads_of(query, key, value);
  const double scale = std::sqrt(static_cast<double>(heads_) / static_cast<double>(width_));
  const auto for_each_head = [&](const Tensor& shared) { return repeat(shared, heads_ / key_heads_, 1); };
  Tensor scores = matmul(rotated(heads.queries) * scale, matrix_transpose(for_each_head(rotated(heads.keys))));
  scores = both(scores.astype(compute_dtype(scores.dtype())), combined(masks, heads.queries, scores.shape()[3]));
  const auto positions = [&](int64_t axis) { return arange(scores.shape()[axis], DType::i64, scores.device()); };
  if (masks.is_causal) scores = both(scores, expand_dims(positions(2), 1) >= positions(3));
  if (options_.window) scores = both(scores, abs(expand_dims(positions(2), 1) - positions(3)) < *options_.window);
  const Tensor blind = all(scores == -INFINITY, 3, true);
  const Tensor weights =
      dropout(where(blind, 0, softmax(where(blind, 0, scores))), dropout_now()).astype(heads.values.dtype());
  return {merged(matmul(weights, for_each_head(heads.values)), query),
          query.ndim() == 2 ? squeeze(weights, 0) : weights};
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, caller, in_proj_weight);
}

}  // namespace reel::nn
