// GPT-2 with its published weights: generates text, and fine-tunes on a text file, also under `mpirun`.
#include "examples/pretrained/gpt2.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "examples/language/finetuning.h"
#include "examples/language/generation.h"
#include "examples/pretrained/saved_model.h"
#include "examples/support/files.h"
#include "examples/support/ranks.h"
#include "examples/support/run_example.h"
#include "reel/reel.h"

using namespace reel;
using namespace reel::examples;

namespace {

struct Options {
  std::string model = "openai-community/gpt2";
  bool eager = false;
  PromptOptions prompt;
  SamplingOptions sampling;
  FinetuningOptions tuning;
  double dropout = -1;
  std::filesystem::path text;
};

void generate(const Options& options) {
  const std::string prompt = options.prompt.read();
  const Gpt2Folder folder(options.model);
  const Gpt model = folder.load_model();
  model.eval();

  const std::vector<int64_t> ends = folder.end_of_text ? std::vector{*folder.end_of_text} : std::vector<int64_t>();
  const std::vector<int64_t> tokens = prompt.empty() ? ends : folder.tokenizer.encode(prompt);
  const Tensor seen = seen_tokens(tokens, model.config.context);
  if (!options.prompt.logits.empty()) io::save_npy(options.prompt.logits, model(seen)[0]);

  const int64_t count = options.sampling.tokens;
  Generator generator(model, std::min(seen.size() + count, model.config.context), options.sampling, options.eager);
  print_prompt(prompt);
  generator.write(tokens, count, folder.tokenizer, ends, prompt.empty());
}

void finetune(const Options& options) {
  const FinetuningOptions& tuning = options.tuning;
  const std::string text = read_text(tuning.text);
  distributed::on_first_rank([&] { prepare_language_model_folder(tuning.output, tuning.overwrite); });
  Gpt2Folder folder = first_rank_first([&] { return Gpt2Folder(options.model); });
  if (options.dropout >= 0) folder.config.dropout = options.dropout;
  const Gpt model = folder.load_model();
  train_on_text({.name = options.model,
                 .context = model.config.context,
                 .variables = model.named_parameters(),
                 .loss = [&](const Tensor& tokens, const Tensor& targets) { return model.loss(tokens, targets); },
                 .settings = {{"--dropout", model.config.dropout}},
                 .save = [&] { folder.save_model(model, tuning.output); }},
                text, folder.tokenizer.encode(text), tuning, options.eager);
  fmt::print("Saved the model in '{}'.\n", tuning.output.string());
}

void tokenize(const Options& options) {
  const std::string text = read_text(options.text);
  fmt::print("{}\n", fmt::join(Gpt2Folder(options.model).tokenizer.encode(text), " "));
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  const Option model{"--model", &options.model, "A folder, or a name on the Hugging Face Hub"};
  const Option eager = eager_option(options.eager);
  const Option dropout{"--dropout", &options.dropout, "The probability of dropping (default: the model's)", 0, 1};
  return run_example(
      argc, argv, "Runs and fine-tunes GPT-2.",
      {{.name = "generate",
        .description = "Continues a text.",
        .options = options.prompt.command_line() + options.sampling.command_line() + std::vector{model, eager},
        .run = [&] { generate(options); }},
       {.name = "finetune",
        .description = "Trains on a text, and saves a folder that --model and transformers load.",
        .options = options.tuning.command_line() + std::vector{model, dropout, eager},
        .training = &options.tuning.training,
        .data_parallel = true,
        .run = [&] { finetune(options); }},
       {.name = "tokenize",
        .description = "Prints the tokens of a text.",
        .options = {{"FILE", &options.text, "A text file"}, model},
        .run = [&] { tokenize(options); }}});
}
