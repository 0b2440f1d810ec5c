// The Llama family, with LoRA adapters. Its parameters have the names and the layouts of Hugging Face's files.
#pragma once

#include <reel/reel.h>

#include <cmath>
#include <numbers>
#include <optional>
#include <string>
#include <vector>

namespace reel::examples {

/// Slows the rotary positions down, for a context longer than the one that the model first learnt.
struct RopeScaling {
  double factor = 1;

  /// Llama 3 slows only the features that turn fewer than `low_turns` times in `original_context` positions. Those that
  /// turn over `high_turns` times keep their speed, and those between get a blend. With 0, all features are slowed.
  int64_t original_context = 0;
  double low_turns = 1;
  double high_turns = 4;
};

/// The sizes default to those of SmolLM2-135M.
struct LlamaConfig {
  int64_t vocabulary = 49152;
  int64_t context = 8192;  ///< The most tokens in a sequence.
  int64_t width = 576;
  int64_t mlp_width = 1536;
  int64_t layers = 30;
  int64_t heads = 9;
  int64_t key_heads = 3;  ///< Each is shared by `heads / key_heads` heads of queries.
  int64_t head_width = 64;
  std::optional<int64_t> window = {};  ///< A token sees only so many tokens, itself included.
  double norm_epsilon = 1e-5;
  double rope_base = 100000;
  RopeScaling rope_scaling = {};
  bool qkv_bias = false, output_bias = false, mlp_bias = false;
  bool tied_head = true;  ///< Whether the tokens' vectors are the head's weight too.

  /// The radians by which each pair of a head's features turns, from one position to the next.
  Tensor rotary_frequencies(Device device) const {
    const auto [factor, original_context, low, high] = rope_scaling;
    const Tensor plain = exp(arange(head_width / 2, DType::f64, device) * (-2 * std::log(rope_base) / head_width));
    if (original_context == 0) return plain / factor;
    const Tensor turns = plain * (original_context / (2 * std::numbers::pi));
    const Tensor kept = clip((turns - low) / (high - low), 0, 1);
    return plain * (kept + (1 - kept) / factor);
  }
};

struct LoraOptions {
  int64_t rank = 8;
  double alpha = 16;  ///< An adapter's output is multiplied by `alpha / rank`.

  /// The layers of each block that get an adapter.
  std::vector<std::string> targets = {"q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"};
};

/// A linear layer that can have a LoRA adapter: two thin matrices, whose product is a change to the weight.
struct LoraLinear : nn::Linear {
  int64_t in, out;
  std::optional<Variable> lora_a, lora_b;  ///< [rank, in] and [out, rank].
  double lora_scale = 0;

  LoraLinear(int64_t inputs, int64_t outputs, bool has_bias)
      : nn::Linear(inputs, outputs, {.bias = has_bias}), in(inputs), out(outputs) {}

  nn::Parts parts() const override {
    nn::Parts all = nn::Linear::parts();
    all.insert(all.end(), {{"lora_A.weight", lora_a}, {"lora_B.weight", lora_b}});
    return all;
  }

  /// The adapter starts as no change. It is f32 whatever the weight is, so that small updates are not rounded away.
  void add_adapter(const LoraOptions& options) {
    const double bound = 1 / std::sqrt(in);
    lora_a.emplace(random::uniform({options.rank, in}, -bound, bound, DType::f32, weight.device()));
    lora_b.emplace(zeros({out, options.rank}, DType::f32, weight.device()));
    lora_scale = options.alpha / options.rank;
  }

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): a block never calls it as a Linear.
  Tensor operator()(const Tensor& x) const {
    Tensor y = nn::Linear::operator()(x);
    if (!lora_a || !lora_b) return y;
    const Tensor thin = linear(x, lora_a->value().astype(x.dtype())) * lora_scale;
    return y + linear(thin, lora_b->value().astype(x.dtype()));
  }
};

/// Where the tokens stand in their sequences.
struct RotaryPositions {
  Tensor positions, frequencies;

  Tensor rotate(const Tensor& x) const { return rotary_embedding(x, positions, {.frequencies = frequencies}); }
};

struct LlamaAttention : nn::Module {
  LlamaConfig config;
  LoraLinear q_proj{config.width, config.heads* config.head_width, config.qkv_bias};
  LoraLinear k_proj{config.width, config.key_heads* config.head_width, config.qkv_bias};
  LoraLinear v_proj{config.width, config.key_heads* config.head_width, config.qkv_bias};
  LoraLinear o_proj{config.heads * config.head_width, config.width, config.output_bias};

  explicit LlamaAttention(const LlamaConfig& sizes) : config(sizes) {}
  nn::Parts parts() const override {
    return {{"q_proj", q_proj}, {"k_proj", k_proj}, {"v_proj", v_proj}, {"o_proj", o_proj}};
  }

  /// With a cache, `x` continues the cached sequences, and its keys and values are added to the cache.
  Tensor operator()(const Tensor& x, const RotaryPositions& rotary, const nn::KeyValueCache* cache) const {
    const auto heads_of = [&](const LoraLinear& projection) {  // [batch, heads, length, head_width]
      return swapaxes(reshape(projection(x), {x.shape()[0], x.shape()[1], -1, config.head_width}), 1, 2);
    };
    const Tensor query = rotary.rotate(heads_of(q_proj));
    const Tensor key = rotary.rotate(heads_of(k_proj));
    const Tensor value = heads_of(v_proj);

    if (cache) cache->append(key, value);
    const Tensor mixed =
        cache ? cache->attend(query, {.window = config.window})
              : scaled_dot_product_attention(query, key, value, {.causal = true, .window = config.window});
    return o_proj(flatten(swapaxes(mixed, 1, 2), 2));
  }
};

struct LlamaMlp : nn::Module {
  LoraLinear gate_proj, up_proj, down_proj;

  explicit LlamaMlp(const LlamaConfig& config)
      : gate_proj(config.width, config.mlp_width, config.mlp_bias),
        up_proj(config.width, config.mlp_width, config.mlp_bias),
        down_proj(config.mlp_width, config.width, config.mlp_bias) {}
  nn::Parts parts() const override {
    return {{"gate_proj", gate_proj}, {"up_proj", up_proj}, {"down_proj", down_proj}};
  }

  Tensor operator()(const Tensor& x) const { return down_proj(silu(gate_proj(x)) * up_proj(x)); }
};

struct LlamaBlock : nn::Module {
  nn::RMSNorm attention_norm, mlp_norm;
  LlamaAttention attention;
  LlamaMlp mlp;

  explicit LlamaBlock(const LlamaConfig& config)
      : attention_norm(config.width, {.eps = config.norm_epsilon}),
        mlp_norm(config.width, {.eps = config.norm_epsilon}),
        attention(config),
        mlp(config) {}
  nn::Parts parts() const override {
    return {{"input_layernorm", attention_norm},
            {"self_attn", attention},
            {"post_attention_layernorm", mlp_norm},
            {"mlp", mlp}};
  }

  Tensor operator()(Tensor x, const RotaryPositions& rotary, const nn::KeyValueCache* cache) const {
    x = x + attention(attention_norm(x), rotary, cache);
    return x + mlp(mlp_norm(x));
  }

  /// The layer that `LoraOptions::targets` calls `name`.
  LoraLinear& projection(const std::string& name) {
    if (name == "q_proj") return attention.q_proj;
    if (name == "k_proj") return attention.k_proj;
    if (name == "v_proj") return attention.v_proj;
    if (name == "o_proj") return attention.o_proj;
    if (name == "gate_proj") return mlp.gate_proj;
    if (name == "up_proj") return mlp.up_proj;
    if (name == "down_proj") return mlp.down_proj;
    throw Error("the layer '" + name + "' cannot have an adapter; choose among q_proj, k_proj, v_proj, o_proj, " +
                "gate_proj, up_proj and down_proj");
  }
};

/// Maps tokens of shape [batch, length] to the logits of each one's successor, [batch, length, vocabulary].
/// `model.to(dtype)` and `nn::quantize(model)` convert it.
struct Llama : nn::Module {
  LlamaConfig config;
  nn::Embedding embed_tokens{config.vocabulary, config.width};
  std::vector<LlamaBlock> blocks;
  nn::RMSNorm norm{config.width, {.eps = config.norm_epsilon}};
  std::optional<nn::Linear> lm_head;  ///< Absent if the head is tied.

  explicit Llama(const LlamaConfig& sizes = {}) : config(sizes) {
    if (embed_tokens.weight.has_value()) embed_tokens.weight.assign(embed_tokens.weight * 0.02);
    for (int64_t layer = 0; layer < config.layers; ++layer) blocks.emplace_back(config);
    if (!config.tied_head) lm_head.emplace(config.width, config.vocabulary, nn::LinearOptions{.bias = false});
  }
  nn::Parts parts() const override {
    return {{"model.embed_tokens", embed_tokens}, {"model.layers", blocks}, {"model.norm", norm}, {"lm_head", lm_head}};
  }

  /// The activations' dtype. It is also the norms', since they are never quantized.
  DType dtype() const { return norm.parameters()[0].dtype(); }

  Tensor operator()(const Tensor& tokens) const { return logits(features(tokens, {})); }

  /// The mean cross-entropy of `targets`, which hold the successor of each token.
  Tensor loss(const Tensor& tokens, const Tensor& targets) const {
    const Tensor scores = flatten((*this)(tokens), 0, 1);
    const Autocast wide_loss(DType::bf16);  // 16-bit logits then give an f32 loss, and are not copied.
    return nn::cross_entropy(scores, flatten(targets));
  }

  /// For generation: an empty cache for each layer.
  std::vector<nn::KeyValueCache> make_caches(int64_t batch, int64_t capacity) const {
    std::vector<nn::KeyValueCache> caches;
    while (caches.size() < blocks.size()) {
      caches.emplace_back(batch, config.key_heads, capacity, config.head_width,
                          nn::KeyValueCacheOptions{.dtype = dtype(), .device = embed_tokens.weight.device()});
    }
    return caches;
  }

  /// Adds `tokens` to the sequences in the caches, and gives the logits of what comes next, [batch, vocabulary].
  Tensor next_logits(const Tensor& tokens, const std::vector<nn::KeyValueCache>& caches) const {
    return logits(features(tokens, caches)[{Slice(), -1}]);
  }

  /// Freezes the weights, and adds adapters to train in their place. Convert the model first.
  void add_adapters(const LoraOptions& options = {}) {
    freeze();
    for (LlamaBlock& block : blocks) {
      for (const std::string& name : options.targets) block.projection(name).add_adapter(options);
    }
  }

  /// The adapters' Variables, with their paths.
  NamedVariables adapters() const {
    NamedVariables found = state();
    std::erase_if(found, [](const auto& named) { return named.first.find(".lora_") == std::string::npos; });
    return found;
  }

 private:
  Tensor features(const Tensor& tokens, const std::vector<nn::KeyValueCache>& caches) const {
    const Tensor offsets = arange(tokens.shape()[-1], DType::i64, tokens.device());
    const RotaryPositions rotary{caches.empty() ? offsets : caches[0].length() + offsets,
                                 config.rotary_frequencies(tokens.device())};
    Tensor x = embed_tokens(tokens);
    for (size_t i = 0; i < blocks.size(); ++i) x = blocks[i](x, rotary, caches.empty() ? nullptr : &caches[i]);
    return x;
  }

  Tensor logits(const Tensor& x) const { return lm_head ? (*lm_head)(norm(x)) : embed_tokens.as_linear(norm(x)); }
};

}  // namespace reel::examples
