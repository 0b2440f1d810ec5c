// Trains an encoder-decoder with attention on pairs of texts of varying length, and tests it on pairs that it has not
// seen.
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "examples/datasets/text_pairs.h"
#include "examples/models/translator.h"
#include "examples/support/run_example.h"
#include "examples/support/tracing.h"
#include "examples/support/training_run.h"
#include "examples/support/utf8.h"
#include "reel/reel.h"

using namespace reel;
using namespace reel::examples;

namespace {

struct Options {
  std::filesystem::path pairs;
  int64_t width = 64;
  int64_t epochs = 4;
  int64_t batch_size = 64;
  bool eager = false;
  TrainingOptions training;
};

data::Sequence tokens_of(const std::string& text) {
  std::vector<int64_t> tokens;
  tokens.reserve(text.size() + 1);
  for (const unsigned char byte : text) tokens.push_back(byte);
  tokens.push_back(Translator::end);
  return {from_vector(tokens)};
}

std::string text_of(const Tensor& tokens) {
  std::string bytes;
  for (const int64_t token : tokens.to_vector<int64_t>()) {
    if (token >= Translator::padding) break;
    bytes += static_cast<char>(token);
  }
  Utf8Stream stream;
  const std::string text = stream.add(bytes);
  return text + stream.finish();
}

// Sources of about one length go together, and are padded to a power of two, so that a few graphs serve all batches.
auto batches_of(std::span<const TextPair> pairs, int64_t batch_size) {
  data::LoaderOptions options{.batch_size = batch_size,
                              .pad_last = true,
                              .workers = 1,
                              .padding_values = {Translator::padding, Translator::padding}};
  for (const TextPair& pair : pairs) options.group_by_length.push_back(std::ssize(pair.source) + 1);
  const auto example = [pairs](int64_t i) { return std::pair{tokens_of(pairs[i].source), tokens_of(pairs[i].target)}; };
  return data::Loader(std::ssize(pairs), example, options);
}

// Prints the first translation of some batches, and gives the share of all that are right to the last byte.
double test(const Translator& model, std::span<const TextPair> pairs, const Options& options) {
  const auto translate = traced_unless(options.eager, [&](const Tensor& source, const Tensor& lengths, int64_t length) {
    return model.translate(source, lengths, length);
  });
  double right = 0;
  const data::Loader batches = batches_of(pairs, options.batch_size);
  for (auto [source, lengths, target, target_lengths] : batches) {
    const Tensor written = translate(source, lengths, target.shape()[1]);
    right += sum(all((written == target) | (target == Translator::padding), 1) & (lengths > 0)).item<double>();
    if (batches.batch() <= 5) fmt::print("{} -> {}\n", text_of(source[0]), text_of(written[0]));
  }
  return right / static_cast<double>(pairs.size());
}

void train(const Options& options) {
  const std::vector<TextPair> pairs = options.pairs.empty() ? spelled_numbers(20000) : read_text_pairs(options.pairs);
  if (pairs.size() < 20) {
    throw std::runtime_error(
        fmt::format("{} has {} pairs, but needs 20 or more", options.pairs.string(), pairs.size()));
  }
  std::vector<TextPair> seen, unseen;
  std::string all_text;
  for (size_t i = 0; i < pairs.size(); ++i) {
    (i % 20 == 19 ? unseen : seen).push_back(pairs[i]);
    all_text += pairs[i].source + '\t' + pairs[i].target + '\n';
  }

  const Translator model(options.width);
  const data::Loader batches = batches_of(seen, options.batch_size);
  const int64_t steps = options.epochs * batches.size();
  optim::AdamW optimizer(model.parameters(), {.learning_rate = 5e-3});
  optimizer.set_schedule(optim::cosine_decay(steps));
  optimizer.add_gradient_transform(optim::clip_grad_norm(1));
  const auto step =
      traced_unless(options.eager, [&](const Tensor& source, const Tensor& lengths, const Tensor& target) {
        return optimizer.minimize([&] { return model.loss(source, lengths, target); });
      });

  TrainingRun run(
      options.training, steps,
      {{"the pairs", fingerprint(all_text)}, {"--width", options.width}, {"--batch-size", options.batch_size}},
      {model, optimizer, batches});
  while (batches.epoch() < options.epochs) {
    const std::string label = fmt::format("epoch {}/{}", batches.epoch() + 1, options.epochs);
    monitor::Progress progress = run.progress(label, batches.size(), batches.batch());
    for (auto [source, lengths, target, target_lengths] : batches)
      run.end_step(step(source, lengths, target), progress);
  }
  run.finish();
  fmt::print("exact translations of {} unseen texts: {:.4f}\n", unseen.size(), test(model, unseen, options));
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  return run_example(
      argc, argv,
      {.description = "Trains an encoder-decoder with attention to translate texts.",
       .options = {{"--pairs", &options.pairs,
                    "Lines of a text, a tab and its translation (default: numbers in words)"},
                   {"--width", &options.width, "Features of a token, and of each direction of the encoder"},
                   {"--epochs", &options.epochs, "Passes over the pairs"},
                   {"--batch-size", &options.batch_size, "Pairs in each step"},
                   eager_option(options.eager)},
       .training = &options.training,
       .run = [&] { train(options); }});
}
