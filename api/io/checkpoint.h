// Checkpoints, from which a training run resumes bit for bit. docs/checkpoints.md has the format.
//
//   io::save_checkpoint("run.safetensors", model, optimizer, loader);
//   io::load_checkpoint("run.safetensors", model, optimizer, loader);
#pragma once

#include <concepts>
#include <filesystem>
#include <string>
#include <vector>

#include "reel/state.h"

#pragma GCC visibility push(default)

namespace reel::data::detail {
class LoaderBase;
}
namespace reel::nn {
class Module;
}
namespace reel::optim {
class LossScaler;
class Optimizer;
class ReduceOnPlateau;
class WeightAverage;
}  // namespace reel::optim

namespace reel::io {

/// One object of a checkpoint: a Variable, or anything Stateful. Its name is the prefix of its Variables' keys.
class CheckpointPart {
 public:
  /// An object is named after its kind, such as "model" or "optimizer". A second model is named "model_2".
  template <Stateful T>
  CheckpointPart(const T& object) : name_(kind(&object)), variables_(object.state()) {}
  CheckpointPart(const Variable& variable) : name_("variable"), variables_{{"", variable}} {}

  const std::string& name() const { return name_; }
  const NamedVariables& variables() const { return variables_; }

 private:
  friend CheckpointPart named(std::string name, CheckpointPart object);

  // These names are part of the file format.
  static const char* kind(const nn::Module* /*object*/) { return "model"; }
  static const char* kind(const optim::Optimizer* /*object*/) { return "optimizer"; }
  static const char* kind(const optim::LossScaler* /*object*/) { return "scaler"; }
  static const char* kind(const optim::ReduceOnPlateau* /*object*/) { return "plateau"; }
  static const char* kind(const optim::WeightAverage* /*object*/) { return "average"; }
  static const char* kind(const data::detail::LoaderBase* /*object*/) { return "loader"; }
  static const char* kind(const void* /*object*/) { return "state"; }

  std::string name_;
  NamedVariables variables_;
};

/// Gives an object a name of your own: `io::named("epoch", epoch)`. The name cannot contain a dot or be "random".
CheckpointPart named(std::string name, CheckpointPart object);

/// Saves the objects, and the random state of each device in use. The save is atomic: an existing file is replaced only
/// once the new file is complete.
void save_checkpoint(const std::filesystem::path& path, const std::vector<CheckpointPart>& objects);

/// Restores the objects by the rules of `restore`. If any key is wrong, the error lists them all and no object changes.
/// You may load just some of the file's objects, such as its model. The random state is restored only when all of the
/// file's objects are loaded.
void load_checkpoint(const std::filesystem::path& path, const std::vector<CheckpointPart>& objects);

template <std::convertible_to<CheckpointPart>... Objects>
void save_checkpoint(const std::filesystem::path& path, const Objects&... objects) {
  save_checkpoint(path, std::vector<CheckpointPart>{CheckpointPart(objects)...});
}

template <std::convertible_to<CheckpointPart>... Objects>
void load_checkpoint(const std::filesystem::path& path, const Objects&... objects) {
  load_checkpoint(path, std::vector<CheckpointPart>{CheckpointPart(objects)...});
}

}  // namespace reel::io

#pragma GCC visibility pop
