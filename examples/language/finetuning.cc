#include "examples/language/finetuning.h"

#include <fmt/format.h>

#include <algorithm>

#include "examples/support/tracing.h"
#include "reel/distributed/distributed.h"
#include "reel/reel.h"

namespace reel::examples {
namespace {

// Cuts the tokens into sequences, each with its targets: the same tokens, one further on.
data::Loader<2> batches_of(const Tensor& tokens, int64_t length, const FinetuningOptions& options) {
  const int64_t rows = (tokens.size() - 1) / length;
  if (rows <= 0) {
    throw Error(fmt::format("'{}' has {} tokens, and a sequence needs {}; use a longer text, or a lower --length",
                            options.text.string(), tokens.size(), length + 1));
  }
  const auto from = [&](int64_t start) { return reshape(tokens[Slice(start, start + rows * length)], {rows, length}); };
  return data::Loader({from(0), from(1)}, {.batch_size = std::min(options.batch_size, rows),
                                           .shuffle = !options.in_order,
                                           .drop_last = true,
                                           .shard = distributed::shard()});
}

}  // namespace

std::vector<Option> FinetuningOptions::command_line() {
  return {{"FILE", &text, "A text file"},
          {.name = "--output", .value = &output, .help = "The folder to save in", .required = true},
          {"--overwrite", &overwrite, "Replace what an earlier run has saved in that folder"},
          {"--steps", &steps, "Steps to take"},
          {"--batch-size", &batch_size, "Sequences in each step, over all ranks"},
          {"--length", &length, "Tokens in each sequence (default: 128, or the whole context)"},
          {"--learning-rate", &learning_rate, "The first rate, which falls in a line to 0"},
          {"--in-order", &in_order, "Do not shuffle the sequences"},
          {"--shard-optimizer", &shard_optimizer, "Split the optimizer's state and the gradients between the ranks"},
          {"--shard-parameters", &shard_parameters, "Split the parameters that are trained too"}};
}

void train_on_text(const Trainee& model, const std::string& text, const std::vector<int64_t>& tokens,
                   const FinetuningOptions& options, bool eager) {
  const int64_t length = options.length > 0 ? options.length : std::min<int64_t>(128, model.context);
  if (length > model.context) {
    throw Error(fmt::format("--length is {}, but the model's context is {}", length, model.context));
  }
  const data::Loader batches = batches_of(from_vector(tokens), length, options);

  std::vector<Variable> parameters;
  for (const auto& [name, variable] : model.variables) parameters.push_back(variable);
  using distributed::Sharding;
  const Sharding sharding = options.shard_parameters ? Sharding::parameters : Sharding::optimizer;
  const std::vector<Variable> own = options.shard_parameters || options.shard_optimizer
                                        ? distributed::shard_parameters(parameters, sharding)
                                        : parameters;
  auto optimizer =
      distributed::data_parallel(optim::AdamW(own, {.learning_rate = options.learning_rate, .weight_decay = 0}));
  optimizer.set_schedule(optim::linear_decay(options.steps));
  optimizer.add_gradient_transform(optim::clip_grad_norm(1.0));
  const auto step = traced_unless(eager, [&](const Tensor& inputs, const Tensor& targets) {
    return optimizer.minimize([&] { return model.loss(inputs, targets); });
  });

  std::vector<Setting> settings{{"--model", model.name},
                                {"the text", fingerprint(text)},
                                {"--batch-size", options.batch_size},
                                {"--length", length},
                                {"--learning-rate", options.learning_rate}};
  settings.insert(settings.end(), model.settings.begin(), model.settings.end());
  settings.push_back({"--in-order", options.in_order});
  TrainingRun run(options.training, options.steps, settings, {io::named("model", model), optimizer, batches});
  monitor::Progress progress = run.progress("fine-tuning", options.steps, run.step());
  while (run.step() < options.steps) {
    const auto [inputs, targets] = batches.next();
    run.end_step(step(inputs, targets), progress);
  }
  if (options.shard_parameters) distributed::shard_parameters(parameters, Sharding::optimizer);  // Makes them whole.
  distributed::on_first_rank(model.save);
  run.finish();
}

}  // namespace reel::examples
