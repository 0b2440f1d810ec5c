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

  /// What adds to the residual stream starts smaller, so that the stream's variance does not grow with the depth.
  double residual_stddev() const { return initial_stddev() / std::sqrt(2 * layers); }
};

/// nn::Linear, but for a weight that is [in, out].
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

  Tensor operator()(const Tensor& x) const {
    const Tensor packed = reshape(c_attn(x), {x.shape()[0], x.shape()[1], 3, config.heads, -1});
    const std::vector<Tensor> qkv = unstack(transpose(packed, {2, 0, 3, 1, 4}));  // Each is [batch, heads, length, -1].
    const Tensor attended = scaled_dot_product_attention(
        qkv[0], qkv[1], qkv[2], {.causal = true, .dropout = is_training() ? config.dropout : 0});
    return c_proj(flatten(swapaxes(attended, 1, 2), 2));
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

  Tensor operator()(Tensor x) const {
    x = x + drop(attn(ln_1(x)));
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

  Tensor operator()(const Tensor& tokens) const {
    Tensor x = drop(wte(tokens) + wpe(arange(tokens.shape()[-1], DType::i64, tokens.device())));
    for (const GptBlock& block : h) x = block(x);
    return linear(ln_f(x), wte.weight);
  }

  /// The mean cross-entropy of `targets`, which hold the successor of each token.
  Tensor loss(const Tensor& tokens, const Tensor& targets) const {
    return nn::cross_entropy(flatten((*this)(tokens), 0, 1), flatten(targets));
  }
};

}  // namespace reel::examples
