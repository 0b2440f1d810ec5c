// Checkpoints: all that a training run needs to go on with the same bits. docs/files.md has the format.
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

/// One object of a checkpoint, which is anything Stateful or a Variable. Its name opens the keys of its Variables.
class CheckpointPart {
 public:
  /// It is called by its kind, such as "model" or "optimizer". The second of a kind is "model_2".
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

/// The object under a name of your own, which has no dot and is not "random": `io::named("epoch", epoch)`.
CheckpointPart named(std::string name, CheckpointPart object);

/// Writes the objects, and the random state of each device in use. An earlier file stays whole until the new one is.
void save_checkpoint(const std::filesystem::path& path, const std::vector<CheckpointPart>& objects);

/// Restores the objects as `restore` does: an error lists every key that is wrong, and no object has changed. They may
/// be only some of the file's, such as its model. The random state is restored if they are all of them.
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
