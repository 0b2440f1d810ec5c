// The `main` of an example: its command line, and its exit status.
//
//   int main(int argc, char** argv) {
//     Options options;
//     return run_example(argc, argv, {.description = "Trains a model on a text.",
//                                     .options = {{"FILE", &options.text, "The text"},
//                                                 {"--epochs", &options.epochs, "Passes over it"},
//                                                 eager_option(options.eager)},
//                                     .training = &options.training,
//                                     .run = [&] { train(options); }});
//   }
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "examples/support/training_options.h"

namespace reel::examples {

struct Option {
  /// "--epochs"; or "FILE", for an argument that is known by its place and must be given.
  std::string name;

  /// Holds the default. A path counts from the folder in which the user typed the command, also under `bazel run`, and
  /// is empty only if it was not given.
  std::variant<bool*, int64_t*, double*, std::string*, std::filesystem::path*, std::vector<std::filesystem::path>*>
      value;

  std::string help;

  /// The bounds of a number. The lower one defaults to 1 for a whole number, and else to 0.
  std::optional<double> low = {};
  double high = 1e9;

  bool required = false;
};

inline Option eager_option(bool& eager) {
  return {"--eager", &eager, "Run op by op, instead of replaying traced graphs"};
}

/// Joins groups of options.
inline std::vector<Option> operator+(std::vector<Option> first, const std::vector<Option>& more) {
  first.insert(first.end(), more.begin(), more.end());
  return first;
}

/// A program, or one of its subcommands. Each also has --device, --threads and --seed, which take effect before `run`.
struct Command {
  std::string name = {};  ///< Of a subcommand.
  std::string description;
  std::vector<Option> options = {};
  TrainingOptions* training = nullptr;  ///< If given, the command has these options too.
  bool data_parallel = false;           ///< Whether it can run under `mpirun`, where only rank 0's output is shown.
  std::function<void()> run;
};

/// Reads the command line and runs the command. After printing what went wrong, it gives the exit status: 2 for bad
/// arguments, 130 for Interrupted, and 1 for any other exception.
int run_example(int argc, char** argv, const Command& command);

/// The same for a program whose first argument names a subcommand.
int run_example(int argc, char** argv, const std::string& description, const std::vector<Command>& subcommands);

}  // namespace reel::examples
