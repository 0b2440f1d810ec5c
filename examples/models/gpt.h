// GPT-2. Its parameters have the names and the layouts of the published checkpoint.
#pragma once

#include <reel/reel.h>

#include <cmath>
#include <vector>

namespace reel::examples {

/// The sizes default to those of the smallest GPT-2, which has 124 million parameters.
struct GptConfig {
  int64_t vocabulary = 50257;
  int64_t context = 1024;  ///< The most tokens in a sequence.
  int64_t width = 768;
  int64_t heads = 12;
  int64_t layers = 12;
  double dropout = 0;

  double initial_stddev() const { return 0.02; }

  /// Layers that add to the residual stream start with smaller weights, so that its variance does not grow with depth.
  double residual_stddev() const { return initial_stddev() / std::sqrt(2 * layers); }
};

/// Like nn::Linear, except that the weight is [in, out].
struct GptLinear : nn::Module {
  Variable weight, bias;

  GptLinear(int64_t in, int64_t out, double stddev)
      : weight(random::normal({in, out}, 0, stddev)), bias(zeros({out})) {}
  nn::Parts parts() const override { return {{"weight", weight}, {"bias", bias}}; }

  Tensor operator()(const Tensor& x) const { return linear(x, transpose(weight), bias); }
};

struct GptAttention : nn::Module {
  GptConfig config;
  GptLinear c_attn{config.width, 3 * config.width, config.initial_stddev()};
  GptLinear c_proj{config.width, config.width, config.residual_stddev()};

  explicit GptAttention(const GptConfig& sizes) : config(sizes) {}
  nn::Parts parts() const override { return {{"c_attn", c_attn}, {"c_proj", c_proj}}; }

  /// With a cache, `x` continues the cached sequences, and its keys and values are added to the cache.
  Tensor operator()(const Tensor& x, const nn::KeyValueCache* cache) const {
    const Tensor packed = reshape(c_attn(x), {x.shape()[0], x.shape()[1], 3, config.heads, -1});
    const std::vector<Tensor> parts = unstack(transpose(packed, {2, 0, 3, 1, 4}));
    const Tensor &query = parts[0], &key = parts[1], &value = parts[2];  // [batch, heads, length, width / heads]

    const double dropped = is_training() ? config.dropout : 0;
    if (cache) cache->append(key, value);
    const Tensor mixed = cache ? cache->attend(query, {.dropout = dropped})
                               : scaled_dot_product_attention(query, key, value, {.causal = true, .dropout = dropped});
    return c_proj(flatten(swapaxes(mixed, 1, 2), 2));
  }
};

struct GptMlp : nn::Module {
  GptLinear c_fc, c_proj;

  explicit GptMlp(const GptConfig& config)
      : c_fc(config.width, 4 * config.width, config.initial_stddev()),
        c_proj(4 * config.width, config.width, config.residual_stddev()) {}
  nn::Parts parts() const override { return {{"c_fc", c_fc}, {"c_proj", c_proj}}; }

  Tensor operator()(const Tensor& x) const { return c_proj(gelu_tanh(c_fc(x))); }
};

struct GptBlock : nn::Module {
  nn::LayerNorm ln_1, ln_2;
  GptAttention attn;
  GptMlp mlp;
  nn::Dropout drop;

  explicit GptBlock(const GptConfig& config)
      : ln_1(config.width), ln_2(config.width), attn(config), mlp(config), drop(config.dropout) {}
  nn::Parts parts() const override {
    return {{"ln_1", ln_1}, {"attn", attn}, {"ln_2", ln_2}, {"mlp", mlp}, {"drop", drop}};
  }

  Tensor operator()(Tensor x, const nn::KeyValueCache* cache) const {
    x = x + drop(attn(ln_1(x), cache));
    return x + drop(mlp(ln_2(x)));
  }
};

/// Maps tokens of shape [batch, length] to the logits of each one's successor, [batch, length, vocabulary].
struct Gpt : nn::Module {
  GptConfig config;
  nn::Embedding wte{config.vocabulary, config.width};  ///< The tokens' vectors, which are the head's weight too.
  nn::Embedding wpe{config.context, config.width};     ///< The positions' vectors.
  nn::Dropout drop{config.dropout};
  std::vector<GptBlock> h;
  nn::LayerNorm ln_f{config.width};

  explicit Gpt(const GptConfig& sizes = {}) : config(sizes) {
    for (const Variable& table : {wte.weight, wpe.weight}) table.assign(table * config.initial_stddev());
    for (int64_t layer = 0; layer < config.layers; ++layer) h.emplace_back(config);
  }
  nn::Parts parts() const override { return {{"wte", wte}, {"wpe", wpe}, {"drop", drop}, {"h", h}, {"ln_f", ln_f}}; }

  Tensor operator()(const Tensor& tokens) const { return linear(features(tokens, {}), wte.weight); }

  /// The mean cross-entropy of `targets`, which hold the successor of each token.
  Tensor loss(const Tensor& tokens, const Tensor& targets) const {
    return nn::cross_entropy(flatten((*this)(tokens), 0, 1), flatten(targets));
  }

  /// For generation: an empty cache for each layer.
  std::vector<nn::KeyValueCache> make_caches(int64_t batch, int64_t capacity) const {
    std::vector<nn::KeyValueCache> caches;
    while (caches.size() < h.size()) caches.emplace_back(batch, config.heads, capacity, config.width / config.heads);
    return caches;
  }

  /// Adds `tokens` to the sequences in the caches, and gives the logits of what comes next, [batch, vocabulary].
  Tensor next_logits(const Tensor& tokens, const std::vector<nn::KeyValueCache>& caches) const {
    return linear(features(tokens, caches)[{Slice(), -1}], wte.weight);
  }

 private:
  Tensor features(const Tensor& tokens, const std::vector<nn::KeyValueCache>& caches) const {
    const Tensor offsets = arange(tokens.shape()[-1], DType::i64, tokens.device());
    Tensor x = drop(wte(tokens) + wpe(caches.empty() ? offsets : caches[0].length() + offsets));
    for (size_t layer = 0; layer < h.size(); ++layer) x = h[layer](x, caches.empty() ? nullptr : &caches[layer]);
    return ln_f(x);
  }
};

}  // namespace reel::examples
