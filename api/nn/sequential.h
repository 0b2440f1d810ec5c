// Sequential: a model that applies its layers one after another.
#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "reel/nn/module.h"

#pragma GCC visibility push(default)

namespace reel::nn {

/// Applies its layers in order: `Sequential model(Linear(784, 128), relu, Linear(128, 10))`. A layer is a Module or
/// any other callable from Tensor to Tensor. As in PyTorch, a layer's name is its position: "0.weight", "2.bias".
class Sequential : public detail::BuiltInLayer {
 public:
  template <std::invocable<Tensor>... Layers>
  explicit Sequential(Layers... layers) {
    (append(std::move(layers)), ...);
  }

  template <std::invocable<Tensor> Layer>
  void append(Layer layer) {
    add(step_for(std::move(layer)));
  }

  REEL_MISTAKE("write `model.append(layer)`") void push_back(reel::detail::Anything layer);
  REEL_MISTAKE("keep the layer in a variable before you append it: the Sequential's copy shares its weights")
  const Module& operator[](size_t position) const;

  size_t size() const { return layers_.size(); }

  Tensor operator()(Tensor x) const;
  Parts parts() const override;

 private:
  struct Step {
    std::function<Tensor(Tensor&&)> apply;
    const Module* module = nullptr;         // Owned by `apply`; null for a plain callable.
    Step (*copy)(const Module&) = nullptr;  // Null unless the layer is a module that can be copied.
  };

  template <class Layer>
  static Step step_for(Layer layer) {
    auto shared = std::make_shared<Layer>(std::move(layer));
    Step step{[shared](Tensor&& x) -> Tensor { return (*shared)(std::move(x)); }};
    if constexpr (std::is_base_of_v<Module, Layer>) {
      step.module = shared.get();
      if constexpr (std::is_copy_constructible_v<Layer>) {
        step.copy = [](const Module& module) { return step_for(dynamic_cast<const Layer&>(module)); };
      }
    }
    return step;
  }

  void add(Step step);
  void copy_submodules() override;

  std::vector<Step> layers_;
};

}  // namespace reel::nn

#pragma GCC visibility pop
