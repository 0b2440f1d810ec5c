#include "examples/language/generation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "examples/support/files.h"
#include "examples/support/tracing.h"
#include "examples/support/utf8.h"
#include "reel/reel.h"

namespace reel::examples {
namespace {

std::vector<int64_t> last(const std::vector<int64_t>& tokens, int64_t count) {
  return {tokens.end() - std::min(count, std::ssize(tokens)), tokens.end()};
}

Tensor as_batch(const std::vector<int64_t>& tokens) { return from_vector(tokens, {1, std::ssize(tokens)}); }

Tensor choose_token(const Tensor& logits, const SamplingOptions& options) {
  if (options.temperature == 0) return argmax(logits);
  const auto [likeliest, tokens] = top_k(logits.astype(DType::f32), std::min(options.top_k, logits.size()));
  // With Gumbel noise added, the largest logit is a draw from their softmax.
  const Tensor noise = -log(-log(random::uniform(likeliest.shape())));
  return tokens[argmax(likeliest + options.temperature * noise)];
}

}  // namespace

std::vector<Option> SamplingOptions::command_line() {
  return {{"--tokens", &tokens, "The most tokens to add", 0},
          {"--temperature", &temperature, "How freely to sample; 0 takes the likeliest token"},
          {"--top-k", &top_k, "Sample among so many of the likeliest tokens"}};
}

Generator::Generator(const std::function<Tensor(const Tensor&, const Caches&)>& next_logits, Caches caches,
                     const SamplingOptions& sampling, bool eager)
    : caches_(std::move(caches)) {
  const auto after = [next_logits, sampling, shared = caches_](const Tensor& tokens) {
    return choose_token(next_logits(tokens, shared)[0], sampling);
  };
  after_many_ = after;
  after_one_ = traced_unless(eager, after);  // One graph serves every position.
}

int64_t Generator::successor(const std::vector<int64_t>& window) {
  const int64_t common = std::ranges::mismatch(window, held_).in1 - window.begin();
  const int64_t kept = std::min(common, std::ssize(window) - 1);  // The last token has to give its logits.
  if (kept < std::ssize(held_)) {
    for (const nn::KeyValueCache& cache : caches_) cache.truncate(kept);
  }
  held_ = window;
  const Tensor fresh = as_batch(last(window, std::ssize(window) - kept));
  return (fresh.size() == 1 ? after_one_ : after_many_)(fresh).item<int64_t>();
}

std::string Generator::write(std::vector<int64_t> tokens, int64_t count, const Tokenizer& tokenizer,
                             const std::vector<int64_t>& end_tokens, bool starts_text) {
  const int64_t capacity = caches_[0].capacity();
  tokens = last(tokens, capacity);
  Utf8Stream characters;
  std::string text;
  const auto show = [&](const std::string& more) {
    text += more;
    fmt::print("{}", more);
    std::fflush(stdout);
  };
  for (int64_t made = 0; made < count; ++made) {
    // A key depends on the tokens before it, so a full cache cannot slide. It starts again, half full.
    if (std::ssize(tokens) > capacity) tokens = last(tokens, (capacity + 1) / 2);
    tokens.push_back(successor(tokens));
    if (std::ranges::count(end_tokens, tokens.back()) > 0) break;
    show(characters.add(tokenizer.decode(tokens.back(), starts_text && made == 0)));
  }
  show(characters.finish());
  fmt::print("\n");
  return text;
}

std::vector<Option> PromptOptions::command_line() {
  return {{"--prompt", &text, "The text so far"},
          {"--prompt-file", &file, "A file with the text so far"},
          {"--save-logits", &logits, "A .npy file for the logits at each token of the prompt"}};
}

std::string PromptOptions::read() const {
  if (!file.empty() && !text.empty()) throw Error("give --prompt or --prompt-file, and not both");
  return file.empty() ? text : read_text(file);
}

Tensor seen_tokens(const std::vector<int64_t>& prompt, int64_t context) {
  if (prompt.empty()) throw Error("this model has no token that starts a text; give a --prompt");
  if (context < std::ssize(prompt)) {
    fmt::print(stderr, "The prompt has {} tokens, of which the model sees the last {}.\n", prompt.size(), context);
  }
  return as_batch(last(prompt, context));
}

void print_prompt(const std::string& prompt) {
  Utf8Stream characters;
  fmt::print("{}", characters.add(prompt));
  fmt::print("{}", characters.finish());
  std::fflush(stdout);
}

}  // namespace reel::examples
