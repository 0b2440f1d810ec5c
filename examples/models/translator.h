// An encoder-decoder with attention, from bytes to bytes.
#pragma once

#include <reel/reel.h>

#include <tuple>
#include <utility>

namespace reel::examples {

/// A bidirectional GRU reads the source. Another GRU writes the target, and looks at the source before each token.
/// Sequences are [batch, length], and are padded at the end.
struct Translator : nn::Module {
  /// The tokens are the 256 bytes, and these.
  static constexpr int64_t padding = 256, start = 257, end = 258, tokens = 259;

  int64_t width;
  nn::Embedding source_embedding{tokens, width}, target_embedding{tokens, width};
  nn::GRU encoder{width, width, {.batch_first = true, .bidirectional = true}};
  nn::GRU decoder{width, 2 * width, {.batch_first = true}};
  nn::Linear query{2 * width, 2 * width}, combine{4 * width, 2 * width}, head{2 * width, tokens};

  explicit Translator(int64_t features) : width(features) {}
  nn::Parts parts() const override {
    return {{"source_embedding", source_embedding},
            {"target_embedding", target_embedding},
            {"encoder", encoder},
            {"decoder", decoder},
            {"query", query},
            {"combine", combine},
            {"head", head}};
  }

  struct Encoded {
    Tensor features;  ///< [batch, length, 2 * width]
    Tensor mask;      ///< [batch, 1, length], which is false at the padding.
    Tensor state;     ///< The decoder's initial state.
  };

  Encoded encode(const Tensor& source, const Tensor& lengths) const {
    const auto [features, state] = encoder(source_embedding(source), {}, lengths);
    return {features, expand_dims(source != padding, 1), expand_dims(concat({state[0], state[1]}, 1), 0)};
  }

  /// The logits of the successor of each of the target's tokens, and the decoder's next state.
  nn::RecurrentResult<Tensor> decode(const Encoded& source, const Tensor& target, const Tensor& state) const {
    const auto [hidden, next] = decoder(target_embedding(target), state);
    const Tensor context =
        scaled_dot_product_attention(query(hidden), source.features, source.features, {.mask = source.mask});
    return {head(tanh(combine(concat({hidden, context}, 2)))), next};
  }

  /// The mean cross-entropy of the tokens of `target`, which end with `end`, each given those before it.
  Tensor loss(const Tensor& source, const Tensor& lengths, const Tensor& target) const {
    const Encoded encoded = encode(source, lengths);
    const Tensor before = pad(slice(target, 1, Slice(0, -1)), {{0, 0}, {1, 0}}, {.value = start});
    const Tensor logits = decode(encoded, before, encoded.state).output;
    return nn::cross_entropy(flatten(logits, 0, 1), flatten(target), {.ignore_index = padding});
  }

  /// `length` tokens for each source, each the likeliest after those before it.
  Tensor translate(const Tensor& source, const Tensor& lengths, int64_t length) const {
    const Encoded encoded = encode(source, lengths);
    const auto write = [&](const std::pair<Tensor, Tensor>& last, std::tuple<> /*nothing*/) {
      const auto [logits, state] = decode(encoded, last.first, last.second);
      const Tensor token = argmax(logits, 2);
      return std::pair{std::pair{token, state}, flatten(token)};
    };
    const Tensor first = full({source.shape()[0], 1}, start, DType::i64, source.device());
    return transpose(scan(write, std::pair{first, encoded.state}, std::tuple{}, {.length = length}).second);
  }
};

}  // namespace reel::examples
