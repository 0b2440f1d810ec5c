#include "reel/nn/transformer.h"

#include "reel/core/fail.h"
#include "reel/nn/layer_path.h"
#include "reel/ops/arithmetic.h"

namespace reel::nn {
namespace {

MultiheadAttentionOptions for_attention(const TransformerLayerOptions& options) {
  return {.dropout = options.dropout, .bias = options.bias, .batch_first = options.batch_first, .dtype = options.dtype};
}

LayerNormOptions for_norm(const TransformerLayerOptions& options) {
  return {.eps = options.layer_norm_eps, .bias = options.bias, .dtype = options.dtype};
}

AttentionMasks for_target(const DecoderMasks& masks) {
  return {masks.tgt_mask, masks.tgt_key_padding_mask, masks.tgt_is_causal};
}

void require_one_each(std::string_view caller, size_t layers, size_t given, std::string_view what) {
  if (given != layers) fail("{}: there are {} layers, but {} {}", caller, layers, given, what);
}

}  // namespace

TransformerLayer::TransformerLayer(int64_t d_model, int64_t nhead, const TransformerLayerOptions& options)
    : self_attn(d_model, nhead, for_attention(options)),
      linear1(d_model, options.dim_feedforward, {.bias = options.bias, .dtype = options.dtype}),
      linear2(options.dim_feedforward, d_model, {.bias = options.bias, .dtype = options.dtype}),
      norm1(d_model, for_norm(options)),
      norm2(d_model, for_norm(options)),
      dropout(options.dropout),
      options_(options) {
  if (!options.activation) fail("TransformerLayer: the activation is an empty function");
}

Tensor TransformerLayer::residual(const Tensor& x, const LayerNorm& norm, const Sublayer& sublayer) const {
  return options_.norm_first ? x + dropout(sublayer(norm(x))) : norm(x + dropout(sublayer(x)));
}

Tensor TransformerLayer::feed_forward(const Tensor& x, const LayerNorm& norm) const {
  return residual(x, norm, [&](const Tensor& h) { return linear2(dropout(options_.activation(linear1(h)))); });
}

Parts TransformerEncoderLayer::parts() const {
  return {{"self_attn", self_attn}, {"linear1", linear1}, {"dropout", dropout},
          {"linear2", linear2},     {"norm1", norm1},     {"norm2", norm2}};
}

Tensor TransformerEncoderLayer::operator()(const Tensor& x, const AttentionMasks& masks) const try {
  return feed_forward(residual(x, norm1, [&](const Tensor& h) { return self_attn(h, masks); }), norm2);
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, "TransformerEncoderLayer");
}

Tensor TransformerEncoderLayer::operator()(const Tensor& x, const KeyValueCache& cache,
                                           const AttentionMasks& masks) const try {
  return feed_forward(residual(x, norm1, [&](const Tensor& h) { return self_attn(h, cache, masks); }), norm2);
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, "TransformerEncoderLayer");
}

TransformerDecoderLayer::TransformerDecoderLayer(int64_t d_model, int64_t nhead, const TransformerLayerOptions& options)
    : TransformerLayer(d_model, nhead, options),
      multihead_attn(d_model, nhead, for_attention(options)),
      norm3(d_model, for_norm(options)) {}

Parts TransformerDecoderLayer::parts() const {
  return {{"self_attn", self_attn}, {"multihead_attn", multihead_attn},
          {"linear1", linear1},     {"dropout", dropout},
          {"linear2", linear2},     {"norm1", norm1},
          {"norm2", norm2},         {"norm3", norm3}};
}

Tensor TransformerDecoderLayer::after_self_attention(const Tensor& x, const ProjectedMemory& memory,
                                                     const DecoderMasks& masks) const {
  const AttentionMasks for_memory{masks.memory_mask, masks.memory_key_padding_mask};
  return feed_forward(residual(x, norm2, [&](const Tensor& h) { return multihead_attn(h, memory, for_memory); }),
                      norm3);
}

Tensor TransformerDecoderLayer::operator()(const Tensor& x, const Tensor& memory, const DecoderMasks& masks) const try {
  const Tensor y = residual(x, norm1, [&](const Tensor& h) { return self_attn(h, for_target(masks)); });
  return after_self_attention(y, project(memory), masks);
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, "TransformerDecoderLayer");
}

Tensor TransformerDecoderLayer::operator()(const Tensor& x, const ProjectedMemory& memory, const KeyValueCache& cache,
                                           const DecoderMasks& masks) const try {
  const Tensor y = residual(x, norm1, [&](const Tensor& h) { return self_attn(h, cache, for_target(masks)); });
  return after_self_attention(y, memory, masks);
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, "TransformerDecoderLayer");
}

template <class Layer>
TransformerStack<Layer>::TransformerStack(const Layer& layer, int64_t num_layers,
                                          const std::optional<LayerNorm>& last_norm)
    : norm(last_norm) {
  if (num_layers < 1) fail("TransformerStack: num_layers is {}, but must be at least 1", num_layers);
  for (int64_t i = 0; i < num_layers; ++i) layers.push_back(clone(layer));
  detail::LayerPaths::list_all(*this);
}

template <class Layer>
std::vector<KeyValueCache> TransformerStack<Layer>::make_caches(int64_t batch, int64_t capacity,
                                                                bool separate_lengths) const {
  std::vector<KeyValueCache> caches;
  caches.reserve(layers.size());
  for (const Layer& layer : layers) caches.push_back(layer.make_cache(batch, capacity, separate_lengths));
  return caches;
}

template class TransformerStack<TransformerEncoderLayer>;
template class TransformerStack<TransformerDecoderLayer>;

Tensor TransformerEncoder::operator()(Tensor x, const AttentionMasks& masks) const try {
  for (const TransformerEncoderLayer& layer : layers) x = layer(x, masks);
  return finish(x);
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, "TransformerEncoder");
}

Tensor TransformerEncoder::operator()(Tensor x, const std::vector<KeyValueCache>& caches,
                                      const AttentionMasks& masks) const try {
  require_one_each("TransformerEncoder", layers.size(), caches.size(), "caches");
  for (size_t i = 0; i < layers.size(); ++i) x = layers[i](x, caches[i], masks);
  return finish(x);
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, "TransformerEncoder");
}

Tensor TransformerDecoder::operator()(Tensor x, const Tensor& memory, const DecoderMasks& masks) const try {
  for (const TransformerDecoderLayer& layer : layers) x = layer(x, memory, masks);
  return finish(x);
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, "TransformerDecoder");
}

Tensor TransformerDecoder::operator()(Tensor x, const std::vector<ProjectedMemory>& memory,
                                      const std::vector<KeyValueCache>& caches, const DecoderMasks& masks) const try {
  require_one_each("TransformerDecoder", layers.size(), memory.size(), "projections of the memory");
  require_one_each("TransformerDecoder", layers.size(), caches.size(), "caches");
  for (size_t i = 0; i < layers.size(); ++i) x = layers[i](x, memory[i], caches[i], masks);
  return finish(x);
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, "TransformerDecoder");
}

std::vector<ProjectedMemory> TransformerDecoder::project(const Tensor& memory) const try {
  std::vector<ProjectedMemory> projected;
  projected.reserve(layers.size());
  for (const TransformerDecoderLayer& layer : layers) projected.push_back(layer.project(memory));
  return projected;
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, "TransformerDecoder");
}

}  // namespace reel::nn
