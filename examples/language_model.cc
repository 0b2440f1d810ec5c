// Trains an LSTM to predict the next word of a text, and prints its perplexity on the last tenth, which it never trains
// on.
#include <fmt/format.h>

#include <cmath>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>

#include "examples/datasets/words.h"
#include "examples/models/word_model.h"
#include "examples/support/files.h"
#include "examples/support/run_example.h"
#include "examples/support/tracing.h"
#include "examples/support/training_run.h"
#include "reel/reel.h"

using namespace reel;
using namespace reel::examples;

namespace {

struct Options {
  std::filesystem::path text;
  WordModelConfig model{.dropout = 0.2};
  int64_t epochs = 3;
  int64_t batch_size = 20;
  int64_t window = 35;
  double learning_rate = 3e-3;
  bool eager = false;
  TrainingOptions training;
};

// A text cut into columns that are read side by side, a window at a time. Each window goes on where the last one ended,
// so the state that one leaves is the right start for the next.
class Columns {
 public:
  Columns(const Tensor& tokens, const Options& options)
      : rows_(transpose(reshape(tokens[Slice(0, tokens.size() / options.batch_size * options.batch_size)],
                                {options.batch_size, -1}))),
        window_(options.window) {}

  int64_t windows() const { return (rows_.shape()[0] - 2) / window_ + 1; }

  // Both are [steps, batch]. The last window may be short.
  Tensor tokens(int64_t i) const { return rows_[Slice(0, -1)][Slice(i * window_, (i + 1) * window_)]; }
  Tensor successors(int64_t i) const { return rows_[Slice(1, {})][Slice(i * window_, (i + 1) * window_)]; }

 private:
  Tensor rows_;
  int64_t window_;
};

// The LSTM's state between windows. No gradient flows through a Variable, and a checkpoint can hold one.
struct Memory {
  explicit Memory(const nn::LSTMState& initial) : hidden(initial.hidden), cell(initial.cell) {}
  NamedVariables state() const { return {{"hidden", hidden}, {"cell", cell}}; }

  void keep(const nn::LSTMState& next) const {
    hidden.assign(next.hidden);
    cell.assign(next.cell);
  }

  Variable hidden, cell;
};

void train(const Options& options) {
  const Words words = cut_into_words(read_text(options.text), options.model.vocabulary);
  const int64_t count = std::ssize(words.tokens), held_out = count / 10;
  if (held_out < 2 * options.batch_size) {
    throw std::runtime_error(fmt::format("{} has {} words, but a --batch-size of {} needs at least {}",
                                         options.text.string(), count, options.batch_size, 20 * options.batch_size));
  }
  const Tensor all = from_vector(words.tokens);
  const Columns training(all[Slice(0, -held_out)], options), validation(all[Slice(-held_out, {})], options);
  fmt::print("{} words, and a vocabulary of {}\n", count, words.vocabulary.size());

  WordModelConfig config = options.model;
  config.vocabulary = std::ssize(words.vocabulary);
  const WordModel model(config);
  const nn::LSTMState nothing = model.lstm.zero_state(options.batch_size);
  const Memory memory(nothing);
  optim::AdamW optimizer(model.parameters(), {.learning_rate = options.learning_rate});
  optimizer.add_gradient_transform(optim::clip_grad_norm(0.25));

  const auto next_loss = [&](const Tensor& tokens, const Tensor& successors) {
    const auto [logits, state] = model(tokens, {memory.hidden, memory.cell});
    memory.keep(state);
    return nn::cross_entropy(flatten(logits, 0, 1), flatten(successors));
  };
  const auto evaluation_step = traced_unless(options.eager, next_loss);
  const auto training_step = traced_unless(options.eager, [&](const Tensor& tokens, const Tensor& successors) {
    return optimizer.minimize([&] { return next_loss(tokens, successors); });
  });

  const auto evaluate = [&] {
    model.eval();
    memory.keep(nothing);
    double total = 0, predicted = 0;
    for (int64_t i = 0; i < validation.windows(); ++i) {
      const auto size = static_cast<double>(validation.tokens(i).size());
      total += size * evaluation_step(validation.tokens(i), validation.successors(i)).item<double>();
      predicted += size;
    }
    return std::exp(total / predicted);
  };

  const int64_t windows = training.windows();
  TrainingRun run(options.training, options.epochs * windows,
                  {{"the text", fingerprint(all)},
                   {"--width", config.width},
                   {"--layers", config.layers},
                   {"--dropout", config.dropout},
                   {"--batch-size", options.batch_size},
                   {"--window", options.window},
                   {"--learning-rate", options.learning_rate}},
                  {model, optimizer, io::named("memory", memory)});
  std::optional<double> perplexity;
  while (run.step() < options.epochs * windows) {
    const int64_t first = run.step() % windows;
    const std::string label = fmt::format("epoch {}/{}", run.step() / windows + 1, options.epochs);
    monitor::Progress progress = run.progress(label, windows, first);
    model.train();
    if (first == 0) memory.keep(nothing);
    for (int64_t i = first; i < windows; ++i) {
      run.end_step(training_step(training.tokens(i), training.successors(i)), progress);
    }
    const double seconds = progress.seconds();

    perplexity = evaluate();
    run.log("validation/perplexity", *perplexity);
    fmt::print("{}: perplexity {:.2f}, trained in {:.1f} s\n", label, *perplexity, seconds);
  }
  run.finish();
  fmt::print("validation perplexity: {:.4f}\n", perplexity ? *perplexity : evaluate());
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  return run_example(argc, argv,
                     {.description = "Trains an LSTM language model on a text.",
                      .options = {{"FILE", &options.text, "The text"},
                                  {"--vocabulary", &options.model.vocabulary, "The most words that it tells apart", 2},
                                  {"--width", &options.model.width, "Features of a word, and of each layer"},
                                  {"--layers", &options.model.layers, "Layers of the LSTM"},
                                  {"--dropout", &options.model.dropout, "The share of features that are dropped", 0, 1},
                                  {"--epochs", &options.epochs, "Passes over the text"},
                                  {"--batch-size", &options.batch_size, "Parts of the text that are read side by side"},
                                  {"--window", &options.window, "Words of each part in a step"},
                                  {"--learning-rate", &options.learning_rate, "AdamW's rate"},
                                  eager_option(options.eager)},
                      .training = &options.training,
                      .run = [&] { train(options); }});
}
