// A language model on an LSTM.
#pragma once

#include <reel/reel.h>

namespace reel::examples {

struct WordModelConfig {
  int64_t vocabulary = 10000;
  int64_t width = 200;
  int64_t layers = 2;
  double dropout = 0;
};

/// Maps tokens of shape [steps, batch], and the state that the tokens before them left, to the logits of each one's
/// successor and the next state.
struct WordModel : nn::Module {
  nn::Embedding embedding;
  nn::LSTM lstm;
  nn::Linear head;
  nn::Dropout drop;

  explicit WordModel(const WordModelConfig& config = {})
      : embedding(config.vocabulary, config.width),
        lstm(config.width, config.width, {.num_layers = config.layers, .dropout = config.dropout}),
        head(config.width, config.vocabulary),
        drop(config.dropout) {}
  nn::Parts parts() const override {
    return {{"embedding", embedding}, {"lstm", lstm}, {"head", head}, {"drop", drop}};
  }

  nn::RecurrentResult<nn::LSTMState> operator()(const Tensor& tokens, const nn::LSTMState& state = {}) const {
    const auto [hidden, next] = lstm(drop(embedding(tokens)), state);
    return {head(drop(hidden)), next};
  }
};

}  // namespace reel::examples
