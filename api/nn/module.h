// Module: the base class of layers and models, which names their parameters and submodules.
//
//   struct Mlp : nn::Module {
//     nn::Linear hidden{784, 128}, head{128, 10};
//     nn::Parts parts() const override { return {{"hidden", hidden}, {"head", head}}; }
//     Tensor operator()(const Tensor& x) const { return head(relu(hidden(x))); }
//   };
#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "reel/core/error.h"
#include "reel/core/mistakes.h"
#include "reel/core/mode.h"
#include "reel/core/variable.h"
#include "reel/ops/quantization.h"
#include "reel/state.h"

namespace reel::nn::detail {
class Cloning;
struct Conversion;
struct LayerPaths;
}  // namespace reel::nn::detail

#pragma GCC visibility push(default)

namespace reel::nn {

class Module;

namespace detail {

/// Gives `copy`, which is a copy of `original`, Variables and modes of its own.
void unshare(Module& copy, const Module& original);

/// Where a module stands in its model. A copy of the module starts with the same path.
class LayerPath {
 public:
  LayerPath() = default;
  LayerPath(const LayerPath& other) noexcept;
  LayerPath& operator=(const LayerPath&) = delete;
  ~LayerPath() = default;

 private:
  friend struct LayerPaths;
  std::shared_ptr<const std::string> text_;
};

/// Call it in the handler of an error that a layer's work has thrown. It puts the layer's path before the message, and
/// rethrows. If no path is known, the message names `type` and the shape of `weight` instead.
[[noreturn]] void rethrow_in_layer(Error& error, const Module& layer, std::string_view type = {},
                                   const std::optional<Variable>& weight = {});

}  // namespace detail

/// A named member of a module. The member is a Variable, a Module, or an optional or a vector of those.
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
  friend struct detail::Conversion;
  friend struct detail::LayerPaths;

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

/// The base of layers and models. Like a Variable, a module is a handle: a copy shares the original's Variables and its
/// training mode. `clone` gives a module with weights of its own.
class Module {
 public:
  Module() = default;
  Module(const Module&) = default;
  Module& operator=(const Module& other);
  virtual ~Module() = default;

  /// Override this to name the module's own Variables and submodules.
  virtual Parts parts() const { return {}; }

  /// The trainable Variables of this module and all submodules, in the order of `parts()`. Frozen Variables are
  /// included. A tied Variable appears only once.
  std::vector<Variable> parameters() const;

  /// The parameters with their dotted paths, such as "hidden.weight".
  NamedVariables named_parameters() const;

  /// The Variables that are not trainable, such as running statistics, with their paths.
  NamedVariables named_buffers() const;

  /// All parameters and buffers. A tied Variable appears under each of its names.
  NamedVariables state() const;

  /// The current values of `state()`. Later writes to the Variables do not change them.
  StateDict state_dict() const { return values_of(state()); }

  /// Assigns a state dict's values to the Variables, as `restore` does. On a mismatch, the error lists every wrong key,
  /// and nothing is changed.
  SkippedKeys load_state_dict(const StateDict& values, const LoadOptions& options = {}) const {
    return restore(state(), values, options, "load_state_dict");
  }

  /// Freezes or unfreezes all parameters. Optimizers leave frozen parameters alone.
  void freeze(bool frozen = true) const;

  /// Moves all parameters and buffers to a device. An optimizer's state follows its parameters.
  void to(Device device) const;

  /// Converts all floating-point parameters and buffers, one at a time. Quantized weights stay as they are. Construct
  /// optimizers afterwards.
  void to(DType dtype) const;
  REEL_MISTAKE("write `model.to(Device::cuda())` or `model.to(Device::cpu())`") void to(const char* device) const;

  /// Puts this module and all submodules in training mode or in evaluation mode. A new module is in training mode.
  void train(bool training = true) const;
  void eval() const { train(false); }
  bool is_training() const { return training_.get() != 0; }

 private:
  friend class detail::Cloning;
  friend struct detail::LayerPaths;

  /// A module that shares its submodule objects with its copies overrides this, to replace them by copies for `clone`.
  virtual void copy_submodules() {}

  void collect(const std::string& prefix, NamedVariables& found) const;
  NamedVariables distinct_variables(bool trainable) const;

  Mode training_{"training", 1};
  mutable detail::LayerPath path_;
};

namespace detail {

/// The base of Reel's own layers. These names are not in Module, so that a user's modules are free to use them.
struct BuiltInLayer : Module {
  template <class... Arguments>
  REEL_MISTAKE("call the layer itself: write `layer(x)`")
  Tensor forward(const Arguments&... arguments) const;
  REEL_MISTAKE("a layer is a value, not a pointer: write `layer(x)` or `layer.weight`")
  BuiltInLayer* operator->() const;
  REEL_MISTAKE("no gradients are stored, so remove the call: `optimizer.minimize` computes new ones at each step")
  void zero_grad() const;
  REEL_MISTAKE("write `model.to(Device::cuda())`") void cuda() const;
};

/// The base of Linear and Embedding, whose weight `quantize` can convert.
struct MatrixLayer : BuiltInLayer {
  /// The weight as it is stored, or nothing if it is not quantized.
  std::optional<QuantizedMatrix> quantized_weight() const;

  /// [out_features, in_features], or [num_embeddings, embedding_dim]. In a quantized layer, it holds the codes.
  Variable weight;

  /// Only in a quantized layer. The format has no elements: its shape is [0, bits, columns], and its dtype is the one
  /// that the codes stand for. So a state dict of another format does not load.
  std::optional<Variable> weight_ranges, weight_format;

 protected:
  explicit MatrixLayer(const Variable& initial) : weight(initial) {}

  /// `linear` with the weight, whether or not that is quantized.
  Tensor multiply(const Tensor& x, const Tensor& bias = {}) const;

 private:
  friend struct Conversion;
  friend class Cloning;

  /// Notes that the ranges belong to the weight, so that replacing only the weight can be refused.
  void pair_up() { paired_ = {weight.id(), weight_ranges ? weight_ranges->id() : nullptr}; }

  std::pair<const void*, const void*> paired_ = {};
};

}  // namespace detail

/// While it lives, the layers that this thread constructs leave their random parameters without values. Those take no
/// time and no memory until they are loaded, and using one before that is an error.
class SkipInitialization {
 public:
  SkipInitialization();

 private:
  Mode::Scope scope_;
};

// A call in a model's constructor finds this through its argument. It is a template, so that any other match wins.
template <class = void>
REEL_MISTAKE("make the layer a member, and name it: `nn::Parts parts() const override { return {{\"fc\", fc}}; }`")
reel::detail::Anything register_module(reel::detail::Anything name, reel::detail::Anything module);

/// A deep copy, as from Python's `copy.deepcopy`: it shares no Variable and no mode with `module`. It starts with the
/// same values, frozen parameters and modes. Variables that are tied in `module` are tied in the copy. Everything that
/// `parts()` names must be held by value, and not by pointer or reference.
template <std::derived_from<Module> Model>
Model clone(const Model& module) {
  Model copy = module;
  detail::unshare(copy, module);
  return copy;
}

}  // namespace reel::nn

#pragma GCC visibility pop
