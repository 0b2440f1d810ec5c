// Training a language model on a text file, also under `mpirun`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "examples/support/run_example.h"
#include "examples/support/training_run.h"

namespace reel::examples {

struct FinetuningOptions {
  std::filesystem::path text;
  std::filesystem::path output;
  bool overwrite = false;
  int64_t steps = 100;
  int64_t batch_size = 4;
  int64_t length = 0;
  double learning_rate = 5e-5;
  bool in_order = false;
  bool shard_optimizer = false;
  bool shard_parameters = false;
  TrainingOptions training;

  std::vector<Option> command_line();
};

/// What training needs to know of a model.
struct Trainee {
  std::string name;
  int64_t context;
  NamedVariables variables;  ///< Those to train, and to keep in a checkpoint.
  std::function<Tensor(const Tensor& tokens, const Tensor& targets)> loss;
  std::vector<Setting> settings;  ///< The model's own options.
  std::function<void()> save;     ///< Rank 0 calls it after the last step.

  NamedVariables state() const { return variables; }
};

/// Cuts the `tokens` of `text` into sequences, and trains with the defaults of transformers' Trainer.
void train_on_text(const Trainee& model, const std::string& text, const std::vector<int64_t>& tokens,
                   const FinetuningOptions& options, bool eager);

}  // namespace reel::examples
