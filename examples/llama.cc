// The Llama family with its published weights: generates text, chats, and trains LoRA adapters on a text file.
#include "examples/pretrained/llama.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <string>
#include <vector>

#include "examples/language/finetuning.h"
#include "examples/language/generation.h"
#include "examples/pretrained/adapters.h"
#include "examples/pretrained/chat_template.h"
#include "examples/pretrained/saved_model.h"
#include "examples/support/files.h"
#include "examples/support/ranks.h"
#include "examples/support/run_example.h"
#include "reel/reel.h"

using namespace reel;
using namespace reel::examples;

namespace {

struct Options {
  std::string model = "HuggingFaceTB/SmolLM2-135M-Instruct";
  std::string dtype;
  int64_t bits = 0;
  int64_t group_size = QuantizeOptions().group_size;
  std::filesystem::path adapters;
  bool eager = false;

  PromptOptions prompt;
  SamplingOptions sampling;

  SamplingOptions replies{.tokens = 512};
  std::string system;
  int64_t context = 4096;

  FinetuningOptions tuning{.learning_rate = 5e-4};
  LoraOptions lora;

  std::filesystem::path output;
  bool overwrite = false;

  std::filesystem::path text;
  int64_t length = 512;
};

WeightFormat weight_format(const Options& options) {
  WeightFormat format;
  for (const DType dtype : {DType::f64, DType::f32, DType::bf16, DType::f16}) {
    if (options.dtype == fmt::format("{}", dtype)) format.dtype = dtype;
  }
  if (!format.dtype && !options.dtype.empty()) {
    throw Error(fmt::format("--dtype is '{}', but must be f64, f32, bf16 or f16", options.dtype));
  }
  if (options.bits > 0) {
    format.quantization = {.bits = options.bits, .group_size = options.group_size};
    quantize(zeros({1, 1}), *format.quantization);  // Refuses wrong options before a download.
  }
  return format;
}

// A model as the options ask for it, with its folder.
struct Loaded {
  explicit Loaded(const Options& options)
      : format(weight_format(options)),
        folder(first_rank_first([&] { return LlamaFolder(options.model); })),
        model(folder.load_model(format)) {
    if (!options.adapters.empty()) load_adapters(model, options.adapters);
  }

  WeightFormat format;
  LlamaFolder folder;
  Llama model;
};

// The tokens of a text, after those that the model expects at the start.
std::vector<int64_t> opened(const Tokenizer& tokenizer, const std::string& text) {
  std::vector<int64_t> tokens = tokenizer.encode(text);
  tokens.insert(tokens.begin(), tokenizer.prefix().begin(), tokenizer.prefix().end());
  return tokens;
}

// A model that expects a token at the start does badly without it, so each sequence gets it in place of its first.
Tensor restarted(const Tokenizer& tokenizer, const Tensor& sequences) {
  return tokenizer.prefix().empty() ? sequences : at(sequences, {Slice(), 0}).set(tokenizer.prefix()[0]);
}

void generate(const Options& options) {
  const std::string prompt = options.prompt.read();
  const auto [format, folder, model] = Loaded(options);
  std::vector<int64_t> tokens = opened(folder.tokenizer, prompt);
  if (tokens.empty() && folder.start_token) tokens = {*folder.start_token};
  const Tensor seen = seen_tokens(tokens, model.config.context);
  if (!options.prompt.logits.empty()) io::save_npy(options.prompt.logits, model(seen)[0].astype(DType::f32));

  const int64_t count = options.sampling.tokens;
  Generator generator(model, std::min(seen.size() + count, model.config.context), options.sampling, options.eager);
  print_prompt(prompt);
  generator.write(tokens, count, folder.tokenizer, folder.end_tokens, prompt.empty());
}

// The next line that is not blank, or nothing at the end of the input.
std::optional<std::string> read_message() {
  for (std::string line;;) {
    if (isatty(STDIN_FILENO) != 0) fmt::print(stderr, "> ");
    if (!std::getline(std::cin, line)) return std::nullopt;
    if (line.starts_with("\uFEFF")) line.erase(0, line.find('\xBF') + 1);
    if (line.ends_with('\r')) line.pop_back();
    if (!stripped(line).empty()) return line;
  }
}

void chat(const Options& options) {
  const auto [format, folder, model] = Loaded(options);
  const ChatTemplate form(folder.path);
  std::vector<int64_t> ends = folder.end_tokens;
  if (const auto own = folder.tokenizer.encode(form.end_of_text()); own.size() == 1) ends.push_back(own[0]);
  const int64_t context = std::min(options.context, model.config.context);
  const int64_t room = std::min(options.replies.tokens, context / 2);  // What is kept free for a reply.
  Generator generator(model, context, options.replies, options.eager);

  std::vector<Message> messages;
  if (!options.system.empty()) messages.push_back({"system", options.system});
  const int64_t first_turn = std::ssize(messages);
  while (const std::optional<std::string> message = read_message()) {
    messages.push_back({"user", *message});
    std::vector<Message> kept = messages;
    std::vector<int64_t> tokens = form.prompt(kept, folder.tokenizer);
    while (std::ssize(tokens) > context - room && std::ssize(kept) > first_turn + 1) {
      kept.erase(kept.begin() + first_turn, kept.begin() + first_turn + 2);
      tokens = form.prompt(kept, folder.tokenizer);
    }
    if (tokens.empty()) throw Error("the model's chat template gives no text");
    if (std::ssize(tokens) >= context) {
      fmt::print(stderr, "That message is left out: it takes {} tokens, and the context is {}.\n", tokens.size(),
                 context);
      messages.pop_back();
      continue;
    }
    if (kept.size() < messages.size()) fmt::print(stderr, "The context is full, so the oldest turns are forgotten.\n");
    messages = kept;
    const int64_t count = std::min(options.replies.tokens, context - std::ssize(tokens));
    messages.push_back({"assistant", generator.write(tokens, count, folder.tokenizer, ends, true)});
  }
}

void finetune(const Options& options) {
  const FinetuningOptions& tuning = options.tuning;
  const std::string text = read_text(tuning.text);
  distributed::on_first_rank([&] { prepare_adapter_folder(tuning.output, tuning.overwrite); });
  auto [format, folder, model] = Loaded(options);
  model.add_adapters(options.lora);
  const auto loss = [&](const Tensor& tokens, const Tensor& targets) {
    return model.loss(restarted(folder.tokenizer, tokens), targets);
  };
  train_on_text({.name = options.model,
                 .context = model.config.context,
                 .variables = model.adapters(),
                 .loss = loss,
                 .settings = {{"--dtype", options.dtype},
                              {"--bits", options.bits},
                              {"--group-size", options.group_size},
                              {"--rank", options.lora.rank},
                              {"--alpha", options.lora.alpha}},
                 .save = [&] { save_adapters(model, options.lora, options.model, tuning.output); }},
                text, opened(folder.tokenizer, text), tuning, options.eager);
  fmt::print("Saved the adapters in '{}'.\n", tuning.output.string());
}

void convert(const Options& options) {
  const WeightFormat format = weight_format(options);
  if (!format.dtype && !format.quantization) throw Error("give --bits or --dtype, for the format to convert to");
  prepare_language_model_folder(options.output, options.overwrite);
  LlamaFolder(options.model).save_converted(format, options.output);
  fmt::print("Saved the model in '{}'.\n", options.output.string());
}

void perplexity(const Options& options) {
  const std::string text = read_text(options.text);
  const auto [format, folder, model] = Loaded(options);
  const Tensor tokens = expand_dims(from_vector(opened(folder.tokenizer, text)), 0);
  const int64_t predicted = tokens.size() - 1, length = std::min(options.length, model.config.context);
  if (predicted < 1) throw Error(fmt::format("'{}' is too short: it needs 2 tokens", options.text.string()));
  double total = 0;
  for (int64_t start = 0; start < predicted; start += length) {
    const int64_t end = std::min(start + length, predicted);
    const Tensor inputs = restarted(folder.tokenizer, slice(tokens, 1, Slice(start, end)));
    total += model.loss(inputs, slice(tokens, 1, Slice(start + 1, end + 1))).item<double>() * (end - start);
  }
  fmt::print("perplexity {:.4f}, over {} tokens in windows of {}\n", std::exp(total / predicted), predicted, length);
}

void tokenize(const Options& options) {
  const std::string text = read_text(options.text);
  fmt::print("{}\n", fmt::join(opened(LlamaFolder(options.model).tokenizer, text), " "));
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  const Option name{"--model", &options.model, "A folder, or a name on the Hugging Face Hub"};
  const std::vector<Option> model{
      name,
      {"--dtype", &options.dtype,
       "f64, f32, bf16 or f16 (default: that of the model's files, or f32 if it is quantized)"},
      {"--bits", &options.bits, "Quantize the weights to 8 or 4 bits"},
      {"--group-size", &options.group_size, "With --bits, the weights that share a scale"}};
  const Option adapters{"--adapters", &options.adapters, "A folder of LoRA adapters, as from finetune"};
  const Option eager = eager_option(options.eager);
  const Option file{"FILE", &options.text, "A text file"};
  const Option system{"--system", &options.system, "Instructions that open the conversation"};
  const Option context{"--context", &options.context, "The most tokens of the conversation that the model sees"};
  const Option rank{"--rank", &options.lora.rank, "The rank of each adapter", 1, 4096};
  const Option alpha{"--alpha", &options.lora.alpha, "An adapter's output is scaled by this over the rank", 1e-6};
  const Option output{.name = "--output", .value = &options.output, .help = "The new model's folder", .required = true};
  const Option overwrite{"--overwrite", &options.overwrite, "Replace a model that is in that folder"};
  const Option length{"--length", &options.length, "Tokens in each window"};
  return run_example(
      argc, argv, "Runs and fine-tunes models of the Llama family.",
      {{.name = "generate",
        .description = "Continues a text.",
        .options =
            options.prompt.command_line() + options.sampling.command_line() + model + std::vector{adapters, eager},
        .run = [&] { generate(options); }},
       {.name = "chat",
        .description = "Replies to each line of the input.",
        .options = options.replies.command_line() + model + std::vector{adapters, system, context, eager},
        .run = [&] { chat(options); }},
       {.name = "finetune",
        .description = "Trains LoRA adapters on a text, and saves a folder that --adapters and PEFT load.",
        .options = options.tuning.command_line() + model + std::vector{rank, alpha, eager},
        .training = &options.tuning.training,
        .data_parallel = true,
        .run = [&] { finetune(options); }},
       {.name = "convert",
        .description = "Saves the model in another dtype, or quantized, in a folder that --model loads.",
        .options = model + std::vector{output, overwrite},
        .run = [&] { convert(options); }},
       {.name = "perplexity",
        .description = "Prints how well the model predicts a text.",
        .options = model + std::vector{file, adapters, length},
        .run = [&] { perplexity(options); }},
       {.name = "tokenize", .description = "Prints the tokens of a text.", .options = {file, name}, .run = [&] {
          tokenize(options);
        }}});
}
