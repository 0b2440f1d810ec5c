// The blocks of a transformer, and stacks of them, with the names and layouts that PyTorch uses.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "reel/core/default_dtype.h"
#include "reel/nn/attention.h"
#include "reel/nn/dropout.h"
#include "reel/nn/normalization.h"
#include "reel/ops/activation.h"

#pragma GCC visibility push(default)

namespace reel::nn {

struct TransformerLayerOptions {
  int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  std::function<Tensor(Tensor)> activation = relu;
  double layer_norm_eps = 1e-5;
  bool batch_first = false;  ///< Sequences are [batch, positions, features], and not [positions, batch, features].
  bool norm_first = false;   ///< Normalises before each sublayer (pre-norm), and not after the residual sum.
  bool bias = true;
  DType dtype = default_dtype();
};

/// The base of the encoder layer and the decoder layer.
class TransformerLayer : public detail::BuiltInLayer {
 public:
  /// An empty cache for `self_attn`.
  KeyValueCache make_cache(int64_t batch, int64_t capacity, bool separate_lengths = false) const {
    return self_attn.make_cache(batch, capacity, separate_lengths);
  }

  MultiheadAttention self_attn;
  Linear linear1, linear2;
  LayerNorm norm1, norm2;
  Dropout dropout;

 protected:
  TransformerLayer(int64_t d_model, int64_t nhead, const TransformerLayerOptions& options);

  using Sublayer = std::function<Tensor(const Tensor&)>;
  Tensor residual(const Tensor& x, const LayerNorm& norm, const Sublayer& sublayer) const;
  Tensor feed_forward(const Tensor& x, const LayerNorm& norm) const;

 private:
  TransformerLayerOptions options_;
};

/// Self-attention, followed by a feed-forward network.
class TransformerEncoderLayer : public TransformerLayer {
 public:
  TransformerEncoderLayer(int64_t d_model, int64_t nhead, const TransformerLayerOptions& options = {})
      : TransformerLayer(d_model, nhead, options) {}

  Tensor operator()(const Tensor& x, const AttentionMasks& masks = {}) const;

  /// A causal pass over new positions, which follow those in the cache.
  Tensor operator()(const Tensor& x, const KeyValueCache& cache, const AttentionMasks& masks = {}) const;

  Parts parts() const override;
};

/// The AttentionMasks of a decoder: `tgt_` for its self-attention, and `memory_` for its attention over the memory.
struct DecoderMasks {
  Tensor tgt_mask = {};
  Tensor memory_mask = {};
  Tensor tgt_key_padding_mask = {};
  Tensor memory_key_padding_mask = {};
  bool tgt_is_causal = false;
};

/// Self-attention, attention over an encoder's output, and a feed-forward network.
class TransformerDecoderLayer : public TransformerLayer {
 public:
  TransformerDecoderLayer(int64_t d_model, int64_t nhead, const TransformerLayerOptions& options = {});

  Tensor operator()(const Tensor& x, const Tensor& memory, const DecoderMasks& masks = {}) const;

  /// A causal pass over new positions, which follow those in the cache. `memory` comes from `project`.
  Tensor operator()(const Tensor& x, const ProjectedMemory& memory, const KeyValueCache& cache,
                    const DecoderMasks& masks = {}) const;

  /// Projects the encoder's output to keys and values once, for many decoding steps.
  ProjectedMemory project(const Tensor& memory) const { return multihead_attn.project(memory, memory); }

  Parts parts() const override;

  MultiheadAttention multihead_attn;
  LayerNorm norm3;

 private:
  Tensor after_self_attention(const Tensor& x, const ProjectedMemory& memory, const DecoderMasks& masks) const;
};

/// A stack of layers, with an optional final norm. As in PyTorch, each layer starts as a clone of the given layer.
template <class Layer>
class TransformerStack : public detail::BuiltInLayer {
 public:
  TransformerStack(const Layer& layer, int64_t num_layers, const std::optional<LayerNorm>& last_norm = {});

  /// An empty cache for each layer.
  std::vector<KeyValueCache> make_caches(int64_t batch, int64_t capacity, bool separate_lengths = false) const;

  Parts parts() const override { return {{"layers", layers}, {"norm", norm}}; }

  std::vector<Layer> layers;
  std::optional<LayerNorm> norm;

 protected:
  Tensor finish(const Tensor& x) const { return norm ? (*norm)(x) : x; }
};

extern template class TransformerStack<TransformerEncoderLayer>;
extern template class TransformerStack<TransformerDecoderLayer>;

struct TransformerEncoder : TransformerStack<TransformerEncoderLayer> {
  using TransformerStack::TransformerStack;

  /// Applies each layer in turn, with the same masks, and then the norm.
  Tensor operator()(Tensor x, const AttentionMasks& masks = {}) const;

  /// A causal pass over new positions, which follow those in the caches. `caches` comes from `make_caches`.
  Tensor operator()(Tensor x, const std::vector<KeyValueCache>& caches, const AttentionMasks& masks = {}) const;
};

struct TransformerDecoder : TransformerStack<TransformerDecoderLayer> {
  using TransformerStack::TransformerStack;

  /// Applies each layer in turn, with the same memory and masks, and then the norm.
  Tensor operator()(Tensor x, const Tensor& memory, const DecoderMasks& masks = {}) const;

  /// A causal pass over new positions, which follow those in the caches. `memory` comes from `project`, and `caches`
  /// from `make_caches`.
  Tensor operator()(Tensor x, const std::vector<ProjectedMemory>& memory, const std::vector<KeyValueCache>& caches,
                    const DecoderMasks& masks = {}) const;

  /// Projects the encoder's output to each layer's keys and values, once for many decoding steps.
  std::vector<ProjectedMemory> project(const Tensor& memory) const;
};

}  // namespace reel::nn

#pragma GCC visibility pop
