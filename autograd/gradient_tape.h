// GradientTape: reverse-mode differentiation of the ops that run while it lives.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "reel/autograd/sources.h"

#pragma GCC visibility push(default)

namespace reel {

class Recording;

struct TapeOptions {
  /// Lets `gradient` be called any number of times. The tape then keeps its saved values until it is destroyed.
  bool persistent = false;

  /// Whether every trainable Variable is watched without a call to `watch`.
  bool watch_variables = true;
};

/// Records, from its construction, the ops on its own thread that depend on something watched. It is used on that
/// thread, and may be destroyed on any. Tapes nest: one that is recording while another computes a gradient can
/// differentiate that gradient.
class GradientTape {
 public:
  explicit GradientTape(TapeOptions options = {});
  GradientTape(const GradientTape&) = delete;
  GradientTape& operator=(const GradientTape&) = delete;
  ~GradientTape();

  /// Watches a floating-point Tensor or Variable, or a tree of them, from now on.
  template <class Tree>
  void watch(const Tree& sources) {
    tree::for_each([this](const auto& source) { watch_source(source); }, sources);
  }

  /// Whether `tensor` is watched, or was computed on this tape from something that is.
  bool tracks(const Tensor& tensor) const;

  /// The gradient of `target`, or of its sum if it has several elements, for each of `sources`: one Tensor or
  /// Variable, or a tree of them. The result has the same structure. A source may also be a result that the tape
  /// recorded. One that `target` does not depend on gets zeros, for which an optimizer takes no step. One that is not
  /// watched is an error, and so is a target that was computed before the tape began or on another thread.
  ///
  /// A tape that is not persistent stops recording here, and frees each saved value as soon as it has been used.
  template <class Tree>
  auto gradient(const Tensor& target, const Tree& sources) {
    return tree::unflatten(sources, flat_gradient({target}, detail::sources_of(sources), nullptr));
  }

  /// The vector-Jacobian product: `targets` is a tree, and `output_gradients` has a tensor of the same shape and dtype
  /// for each of its leaves.
  template <class Targets, class Tree, class OutputGradients>
  auto gradient(const Targets& targets, const Tree& sources, const OutputGradients& output_gradients) {
    const std::vector<Tensor> seeds = tree::leaves(output_gradients);
    return tree::unflatten(sources, flat_gradient(tree::leaves(targets), detail::sources_of(sources), &seeds));
  }

  /// `gradient`, for work that is to overlap the backward pass: `receive` gets each source's position and gradient as
  /// soon as that is complete. The source that the forward pass used first comes last.
  void stream_gradient(const Tensor& target, const std::vector<Variable>& sources,
                       const std::function<void(size_t, Tensor)>& receive);

  /// While one of these lives, its tape records nothing.
  class [[nodiscard]] Pause {
   public:
    explicit Pause(GradientTape& tape);
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

   private:
    std::weak_ptr<Recording> recording_;
  };

  /// `{ auto paused = tape.pause(); ... }`. Other tapes go on recording.
  Pause pause() { return Pause(*this); }

 private:
  using Source = detail::Source;

  void watch_source(const Source& source);
  std::vector<Tensor> flat_gradient(const std::vector<Tensor>& targets, const std::vector<Source>& sources,
                                    const std::vector<Tensor>* output_gradients);
  void run_backward(const std::vector<Tensor>& targets, const std::vector<Source>& sources,
                    const std::vector<Tensor>* output_gradients, const auto& pass);

  std::shared_ptr<Recording> recording_;
  bool persistent_;
  bool spent_ = false;
};

}  // namespace reel

#pragma GCC visibility pop
