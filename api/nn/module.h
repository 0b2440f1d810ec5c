// Module: the convention by which a model names its parts.
//
//   struct Mlp : nn::Module {
//     nn::Linear hidden{784, 128}, head{128, 10};
//     nn::Parts parts() const override { return {{"hidden", hidden}, {"head", head}}; }
//     Tensor operator()(const Tensor& x) const { return head(relu(hidden(x))); }
//   };
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "reel/core/mode.h"
#include "reel/core/variable.h"
#include "reel/state.h"

#pragma GCC visibility push(default)

namespace reel::nn {

class Module;

namespace detail {
class Cloning;

/// Gives `copy`, which is a copy of `original`, Variables and modes of its own.
void unshare(Module& copy, const Module& original);
}  // namespace detail

/// A name, and the member that it stands for: a Variable, a Module, or an optional or a vector of those.
/// The elements of a vector are called "name.0", "name.1" and so on.
class Part {
 public:
  template <class Member>
  Part(const std::string& name, const Member& member) {
    add(name, member);
  }

 private:
  friend class Module;
  friend class detail::Cloning;

  void add(const std::string& name, const Variable& variable);
  void add(const std::string& name, const Module& module) { modules_.emplace_back(name, &module); }
  template <class T>
  void add(const std::string& name, const std::optional<T>& member) {
    if (member) add(name, *member);
  }
  template <class T>
  void add(const std::string& name, const std::vector<T>& members) {
    for (size_t i = 0; i < members.size(); ++i) add(name + "." + std::to_string(i), members[i]);
  }

  std::vector<std::pair<std::string, Variable>> variables_;
  std::vector<std::pair<std::string, const Module*>> modules_;
};

using Parts = std::vector<Part>;

/// The base of layers and models. Like a Variable it is a handle: a copy shares the original's Variables and mode.
/// `clone` gives a module with weights of its own.
class Module {
 public:
  Module() = default;
  Module(const Module&) = default;
  Module& operator=(const Module& other);
  virtual ~Module() = default;

  /// The module's own Variables and submodules.
  virtual Parts parts() const { return {}; }

  /// The trainable Variables here and in all submodules, frozen or not, in the order in which the parts are named. One
  /// that is tied to another appears once.
  std::vector<Variable> parameters() const;
  NamedVariables named_parameters() const;

  /// The other Variables, such as running statistics.
  NamedVariables named_buffers() const;

  /// Both kinds, each under every name that it has; and their values.
  NamedVariables state() const;
  StateDict state_dict() const { return values_of(state()); }

  /// Assigns such values, as `restore` does: a mismatch lists every wrong key, and changes nothing.
  SkippedKeys load_state_dict(const StateDict& values, const LoadOptions& options = {}) const {
    return restore(state(), values, options, "load_state_dict");
  }

  /// Variable::freeze for all parameters.
  void freeze(bool frozen = true) const;

  /// Moves every Variable here and in all submodules. An optimizer's state follows its parameters.
  void to(Device device) const;

  /// Puts this module and all submodules in training mode, in which they start, or in evaluation mode.
  void train(bool training = true) const;
  void eval() const { train(false); }
  bool is_training() const { return training_.get() != 0; }

 private:
  friend class detail::Cloning;

  /// For a module that shares the objects of its submodules with its copies: replaces them by copies.
  virtual void copy_submodules() {}

  void collect(const std::string& prefix, NamedVariables& found) const;
  NamedVariables distinct_variables(bool trainable) const;

  Mode training_{"training", 1};
};

/// A copy that shares no Variable and no mode with `module`, as from Python's `copy.deepcopy`. It starts with the same
/// values, frozen parameters and modes, and Variables that are tied in `module` are tied in the copy. It covers what
/// `parts()` names, which must be members, and not be held by pointer or reference.
template <std::derived_from<Module> Model>
Model clone(const Model& module) {
  Model copy = module;
  detail::unshare(copy, module);
  return copy;
}

}  // namespace reel::nn

#pragma GCC visibility pop
