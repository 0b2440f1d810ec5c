// Multi-head attention, with the names, layouts and masks that PyTorch uses.
#pragma once

#include <optional>
#include <tuple>

#include "reel/core/default_dtype.h"
#include "reel/nn/key_value_cache.h"
#include "reel/nn/linear.h"
#include "reel/ops/attention.h"

#pragma GCC visibility push(default)

namespace reel::nn {

struct MultiheadAttentionOptions {
  double dropout = 0;  ///< The probability of dropping an attention weight, in training mode.
  bool bias = true;
  std::optional<int64_t> kdim = {};  ///< The number of features of the keys. The default is `embed_dim`.
  std::optional<int64_t> vdim = {};  ///< The number of features of the values. The default is `embed_dim`.
  bool batch_first = false;  ///< Sequences are [batch, positions, features], and not [positions, batch, features].
  DType dtype = default_dtype();

  /// Fewer heads for the keys and the values, which must divide `num_heads`. Neighbouring heads then share them.
  std::optional<int64_t> num_key_value_heads = {};

  /// A query sees only the keys that are fewer than this many positions away.
  std::optional<int64_t> window = {};

  /// Applies `rotary_embedding` to the queries and the keys. Their positions start at 0, or at the length of a cache.
  std::optional<RotaryOptions> rotary = {};
};

/// A bool mask **hides** the keys where it is true, which is the opposite of `scaled_dot_product_attention`. A
/// floating-point mask is added to the scores. With a cache, the number of keys is the cache's capacity.
struct AttentionMasks {
  Tensor attn_mask = {};         ///< [queries, keys] or [batch * heads, queries, keys]
  Tensor key_padding_mask = {};  ///< [batch, keys]
  bool is_causal = false;        ///< Query `i` sees the keys up to `i` only. It needs no `attn_mask`.
};

/// Keys and values after their projection: [batch, heads, positions, features].
struct ProjectedMemory {
  Tensor keys;
  Tensor values;
  auto fields() { return std::tie(keys, values); }
};

struct AttentionResult {
  Tensor output;
  Tensor weights;  ///< [batch, heads, queries, keys]. PyTorch by default gives their mean over the heads.
  auto fields() { return std::tie(output, weights); }
};

/// PyTorch's MultiheadAttention. The sequences may lack the batch axis. A query that sees no key takes zeros from every
/// head.
class MultiheadAttention : public detail::BuiltInLayer {
 public:
  MultiheadAttention(int64_t embed_dim, int64_t num_heads, const MultiheadAttentionOptions& options = {});

  /// Self-attention. One matrix product projects the queries, the keys and the values.
  Tensor operator()(const Tensor& x, const AttentionMasks& masks = {}) const;

  /// Attention of `query` over another sequence.
  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttentionMasks& masks = {}) const;

  /// Attention that also returns the attention weights, and so has to hold all of them in memory.
  AttentionResult with_weights(const Tensor& query, const Tensor& key, const Tensor& value,
                               const AttentionMasks& masks = {}) const;

  /// Causal self-attention for new positions, which follow those in the cache. Their keys and values join the cache.
  Tensor operator()(const Tensor& x, const KeyValueCache& cache, const AttentionMasks& masks = {}) const;

  /// An empty cache that fits this layer.
  KeyValueCache make_cache(int64_t batch, int64_t capacity, bool separate_lengths = false) const;

  /// Attention over a sequence whose keys and values `project` has already computed.
  Tensor operator()(const Tensor& query, const ProjectedMemory& memory, const AttentionMasks& masks = {}) const;

  /// Projects keys and values once, for many calls.
  ProjectedMemory project(const Tensor& key, const Tensor& value) const;

  Parts parts() const override;

  /// [3 * embed_dim, embed_dim], for queries, keys and values. If `kdim` or `vdim` differs from `embed_dim`, the three
  /// separate weights below exist instead. With fewer heads, the keys and the values have fewer rows.
  std::optional<Variable> in_proj_weight;
  std::optional<Variable> q_proj_weight, k_proj_weight, v_proj_weight;
  std::optional<Variable> in_proj_bias;  ///< [3 * embed_dim]
  Linear out_proj;

 private:
  struct Heads;
  Heads heads_of(const Tensor& query, const Tensor& key, const Tensor& value) const;
  std::vector<Tensor> projections(const Tensor& x, int64_t first, int64_t count) const;
  Tensor rotated(const Tensor& heads, Operand first_position = 0) const;
  Tensor attend(const Heads& heads, const AttentionMasks& masks) const;
  Tensor merged(const Tensor& mixed, const Tensor& query) const;
  double dropout_now() const { return options_.dropout > 0 && is_training() ? options_.dropout : 0; }

  int64_t width_, heads_, key_heads_;
  MultiheadAttentionOptions options_;
};

}  // namespace reel::nn

#pragma GCC visibility pop
