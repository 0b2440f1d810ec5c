// Writing text with a language model, token by token.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "examples/support/run_example.h"
#include "examples/text/tokenizer.h"
#include "reel/nn/key_value_cache.h"

namespace reel::examples {

struct SamplingOptions {
  int64_t tokens = 50;
  double temperature = 0;
  int64_t top_k = 50;

  std::vector<Option> command_line();
};

/// Continues sequences of tokens. It keeps its caches between calls, and computes only what they do not hold.
class Generator {
 public:
  /// The model has `make_caches` and `next_logits`, and must outlive this. It sees at most `capacity` tokens.
  template <class Model>
  Generator(const Model& model, int64_t capacity, const SamplingOptions& sampling, bool eager)
      : Generator([&model](const Tensor& tokens, const Caches& caches) { return model.next_logits(tokens, caches); },
                  model.make_caches(1, capacity), sampling, eager) {}

  /// Prints the text that follows `tokens` as it comes, and returns it. It stops after `count` tokens, or at one of
  /// `end_tokens`. With `starts_text`, the new text stands alone, as a reply does.
  std::string write(std::vector<int64_t> tokens, int64_t count, const Tokenizer& tokenizer,
                    const std::vector<int64_t>& end_tokens, bool starts_text);

 private:
  using Caches = std::vector<nn::KeyValueCache>;
  using Step = std::function<Tensor(const Tensor& tokens)>;

  Generator(const std::function<Tensor(const Tensor&, const Caches&)>& next_logits, Caches caches,
            const SamplingOptions& sampling, bool eager);

  int64_t successor(const std::vector<int64_t>& window);

  Caches caches_;
  std::vector<int64_t> held_;  // The tokens in the caches.
  Step after_many_, after_one_;
};

/// The options of the command `generate`.
struct PromptOptions {
  std::string text;
  std::filesystem::path file;
  std::filesystem::path logits;

  std::vector<Option> command_line();

  /// The prompt, from the command line or from its file.
  std::string read() const;
};

/// What a model with this context sees of a prompt, as a batch of one. If that is not all, it prints a note.
Tensor seen_tokens(const std::vector<int64_t>& prompt, int64_t context);

/// Prints the prompt, with U+FFFD for any bytes that are not UTF-8.
void print_prompt(const std::string& prompt);

}  // namespace reel::examples
