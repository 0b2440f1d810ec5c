// GPT-2 with its published weights: generates text, and fine-tunes on a text file, also under `mpirun`.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <string>
#include <vector>

#include "examples/pretrained/gpt2.h"
#include "examples/support/files.h"
#include "examples/support/ranks.h"
#include "examples/support/run_example.h"
#include "examples/support/tracing.h"
#include "examples/support/training_run.h"
#include "examples/support/utf8.h"
#include "reel/reel.h"

using namespace reel;
using namespace reel::examples;

namespace {

struct Options {
  std::string model = "openai-community/gpt2";
  std::filesystem::path text;
  bool eager = false;

  std::string prompt;
  int64_t tokens = 50;
  double temperature = 0;
  int64_t top_k = 50;
  std::filesystem::path logits;

  std::filesystem::path output;
  bool overwrite = false;
  int64_t steps = 100;
  int64_t batch_size = 4;
  int64_t length = 0;
  double learning_rate = 5e-5;
  double dropout = -1;
  bool in_order = false;
  TrainingOptions training;
};

// The last `count` tokens, as a batch of one.
Tensor last_tokens(const std::vector<int64_t>& tokens, int64_t count) {
  return from_vector(std::vector(tokens.end() - count, tokens.end()), {1, count});
}

Tensor choose_token(const Tensor& logits, const Options& options) {
  if (options.temperature == 0) return argmax(logits);
  const auto [likeliest, tokens] = top_k(logits, std::min(options.top_k, logits.size()));
  // With Gumbel noise added, the largest logit is a draw from their softmax.
  const Tensor noise = -log(-log(random::uniform(likeliest.shape())));
  return tokens[argmax(likeliest + options.temperature * noise)];
}

void generate(const Options& options) {
  if (!options.text.empty() && !options.prompt.empty()) throw Error("give --prompt or --prompt-file, and not both");
  const std::string prompt = options.text.empty() ? options.prompt : read_text(options.text);
  const Gpt2Folder folder(options.model);
  const Gpt model = folder.load_model();
  model.eval();

  std::vector<int64_t> tokens = folder.tokenizer.encode(prompt);
  if (tokens.empty() && !folder.end_of_text) throw Error("this model has no token that starts a text; give a --prompt");
  if (tokens.empty()) tokens.push_back(*folder.end_of_text);
  const int64_t context = model.config.context, seen = std::min(std::ssize(tokens), context);
  if (seen < std::ssize(tokens)) {
    fmt::print(stderr, "The prompt has {} tokens, of which the model sees the last {}.\n", tokens.size(), seen);
  }
  if (!options.logits.empty()) io::save_npy(options.logits, model(last_tokens(tokens, seen))[0]);

  const auto caches = model.make_caches(1, std::min(seen + options.tokens, context));
  const auto after = [&](const Tensor& input) { return choose_token(model.next_logits(input, caches)[0], options); };
  const auto after_one = traced_unless(options.eager, after);  // One graph serves every position.
  const auto next_token = [&] {
    const auto held = caches[0].length().item<int64_t>();
    if (held == 0) return after(last_tokens(tokens, seen));
    if (held < context) return after_one(last_tokens(tokens, 1));
    // A key depends on its position, so a full cache cannot slide. It starts again, half full.
    for (const nn::KeyValueCache& cache : caches) cache.reset();
    return after(last_tokens(tokens, (context + 1) / 2));
  };

  Utf8Stream characters;
  fmt::print("{}", characters.add(prompt));
  for (int64_t made = 0; made < options.tokens; ++made) {
    std::fflush(stdout);
    tokens.push_back(next_token().item<int64_t>());
    if (tokens.back() == folder.end_of_text) break;
    fmt::print("{}", characters.add(folder.tokenizer.decode(tokens.back())));
  }
  fmt::print("{}\n", characters.finish());
}

// Cuts the tokens into sequences, each with its targets: the same tokens, one further on.
data::Loader<2> batches_of(const Tensor& tokens, int64_t length, const Options& options) {
  const int64_t rows = (tokens.size() - 1) / length;
  if (rows == 0) {
    throw Error(fmt::format("'{}' has {} tokens, and a sequence needs {}; use a longer text, or a lower --length",
                            options.text.string(), tokens.size(), length + 1));
  }
  const auto from = [&](int64_t start) { return reshape(tokens[Slice(start, start + rows * length)], {rows, length}); };
  return data::Loader({from(0), from(1)}, {.batch_size = std::min(options.batch_size, rows),
                                           .shuffle = !options.in_order,
                                           .drop_last = true,
                                           .shard = distributed::shard()});
}

void finetune(const Options& options) {
  const std::string text = read_text(options.text);
  distributed::on_first_rank([&] { Gpt2Folder::prepare_output(options.output, options.overwrite); });
  Gpt2Folder folder = first_rank_first([&] { return Gpt2Folder(options.model); });
  if (options.dropout >= 0) folder.config.dropout = options.dropout;
  const int64_t context = folder.config.context;
  const int64_t length = options.length > 0 ? options.length : std::min<int64_t>(128, context);
  if (length > context) throw Error(fmt::format("--length is {}, but the model's context is {}", length, context));
  const data::Loader batches = batches_of(from_vector(folder.tokenizer.encode(text)), length, options);

  // The defaults of transformers' Trainer.
  const Gpt model = folder.load_model();
  auto optimizer = distributed::data_parallel(
      optim::AdamW(model.parameters(), {.learning_rate = options.learning_rate, .weight_decay = 0}));
  optimizer.set_schedule(optim::linear_decay(options.steps));
  optimizer.add_gradient_transform(optim::clip_grad_norm(1.0));
  const auto step = traced_unless(options.eager, [&](const Tensor& tokens, const Tensor& targets) {
    return optimizer.minimize([&] { return model.loss(tokens, targets); });
  });

  TrainingRun run(options.training, options.steps,
                  {{"--model", options.model},
                   {"the text", fingerprint(text)},
                   {"--batch-size", options.batch_size},
                   {"--length", length},
                   {"--learning-rate", options.learning_rate},
                   {"--dropout", folder.config.dropout},
                   {"--in-order", options.in_order}},
                  {model, optimizer, batches});
  monitor::Progress progress = run.progress("fine-tuning", options.steps, run.step());
  while (run.step() < options.steps) {
    const auto [tokens, targets] = batches.next();
    run.end_step(step(tokens, targets), progress);
  }
  distributed::on_first_rank([&] { folder.save_model(model, options.output); });
  run.finish();
  fmt::print("Saved the model in '{}'.\n", options.output.string());
}

void tokenize(const Options& options) {
  const std::string text = read_text(options.text);
  fmt::print("{}\n", fmt::join(Gpt2Folder(options.model).tokenizer.encode(text), " "));
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  const Option model{"--model", &options.model, "A folder, or a name on the Hugging Face Hub"};
  const Option file{"FILE", &options.text, "A text file"};
  return run_example(
      argc, argv, "Runs and fine-tunes GPT-2.",
      {{.name = "generate",
        .description = "Continues a text.",
        .options = {model,
                    {"--prompt", &options.prompt, "The text so far"},
                    {"--prompt-file", &options.text, "A file with the text so far"},
                    {"--tokens", &options.tokens, "The most tokens to add", 0},
                    {"--temperature", &options.temperature, "How freely to sample; 0 takes the likeliest token"},
                    {"--top-k", &options.top_k, "Sample among so many of the likeliest tokens"},
                    {"--save-logits", &options.logits, "A .npy file for the logits at each token of the prompt"},
                    eager_option(options.eager)},
        .run = [&] { generate(options); }},
       {.name = "finetune",
        .description = "Trains on a text, and saves a folder that --model and transformers load.",
        .options = {file,
                    model,
                    {.name = "--output", .value = &options.output, .help = "The new model's folder", .required = true},
                    {"--overwrite", &options.overwrite, "Replace a model that is in that folder"},
                    {"--steps", &options.steps, "Steps to take"},
                    {"--batch-size", &options.batch_size, "Sequences in each step, over all ranks"},
                    {"--length", &options.length, "Tokens in each sequence (default: 128, or the whole context)"},
                    {"--learning-rate", &options.learning_rate, "The first rate, which falls in a line to 0"},
                    {"--dropout", &options.dropout, "The probability of dropping (default: the model's)", 0, 1},
                    {"--in-order", &options.in_order, "Do not shuffle the sequences"},
                    eager_option(options.eager)},
        .training = &options.training,
        .data_parallel = true,
        .run = [&] { finetune(options); }},
       {.name = "tokenize", .description = "Prints the tokens of a text.", .options = {file, model}, .run = [&] {
          tokenize(options);
        }}});
}
