// GradientTape: records ops as they run, and computes their gradients in reverse mode.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "reel/autograd/sources.h"
#include "reel/core/mistakes.h"

namespace reel {
class Recording;
}

#pragma GCC visibility push(default)

namespace reel {

struct TapeOptions {
  /// Lets `gradient` be called any number of times. The tape then keeps its saved values until it is destroyed.
  bool persistent = false;

  /// Whether every trainable Variable is watched without a call to `watch`.
  bool watch_variables = true;
};

/// From its construction on, a tape records the ops on its thread that depend on a watched value.
///
///   GradientTape tape;
///   Tensor loss = sum(square(model(x)));
///   std::vector<Tensor> gradients = tape.gradient(loss, model.parameters());
///
/// Use a tape only on the thread that constructed it. Any thread may destroy it. Tapes nest: if one tape is recording
/// while another computes a gradient, the first can differentiate that gradient.
class GradientTape {
 public:
  explicit GradientTape(TapeOptions options = {});
  GradientTape(const GradientTape&) = delete;
  GradientTape& operator=(const GradientTape&) = delete;
  ~GradientTape();

  /// Watches a floating-point Tensor or Variable, or a tree of them, from now on.
  template <class Tree>
  void watch(const Tree& sources) {
    constexpr detail::Misuse misuse = detail::check_sources<Tree>();
    if constexpr (misuse != detail::Misuse::none) {
      detail::refuse<misuse>();
    } else {
      tree::for_each([this](const auto& source) { watch_source(source); }, sources);
    }
  }

  /// Whether `tensor` is watched, or was computed on this tape from a watched value.
  bool tracks(const Tensor& tensor) const;

  /// Returns the gradient of `target` with respect to `sources`, which is a Tensor, a Variable or a tree of them. The
  /// result has the structure of `sources`. A target with several elements is summed. A source may also be an
  /// intermediate result that the tape recorded.
  ///
  /// A source that `target` does not depend on gets zeros, for which an optimizer takes no step. Throws if a source is
  /// not watched, or if `target` was computed before the tape began or on another thread.
  ///
  /// A tape that is not persistent stops recording here, and frees each saved value as soon as it has been used.
  template <class Tree>
  auto gradient(const Tensor& target, const Tree& sources) {
    constexpr detail::Misuse misuse = detail::check_sources<Tree>();
    if constexpr (misuse != detail::Misuse::none) {
      return detail::refuse<misuse, std::vector<Tensor>>();
    } else {
      return tree::unflatten(sources, flat_gradient({target}, detail::sources_of(sources), nullptr));
    }
  }
  REEL_MISTAKE("name the sources: write `tape.gradient(loss, model.parameters())`")
  std::vector<Tensor> gradient(const Tensor& target);
  REEL_MISTAKE("name the list's type: write `tape.gradient(loss, std::vector{w, b})`")
  std::vector<Tensor> gradient(const Tensor& target, detail::Anything sources);
  REEL_MISTAKE("a C++ number has no gradient: pass the loss as a Tensor, without calling item()")
  Tensor gradient(double target, detail::Anything sources);

  /// Returns the vector-Jacobian product. `targets` is a tree. For each of its leaves, `output_gradients` has a tensor
  /// of the same shape and dtype.
  template <class Targets, class Tree, class OutputGradients>
  auto gradient(const Targets& targets, const Tree& sources, const OutputGradients& output_gradients) {
    constexpr detail::Misuse misuse = detail::check_sources<Tree, OutputGradients>();
    if constexpr (misuse != detail::Misuse::none) {
      return detail::refuse<misuse, std::vector<Tensor>>();
    } else {
      const std::vector<Tensor> seeds = tree::leaves(output_gradients);
      return tree::unflatten(sources, flat_gradient(tree::leaves(targets), detail::sources_of(sources), &seeds));
    }
  }

  /// Like `gradient`, for work that should overlap the backward pass. `receive` gets each source's position and
  /// gradient as soon as that gradient is complete. The source that the forward pass used first comes last.
  void stream_gradient(const Tensor& target, const std::vector<Variable>& sources,
                       const std::function<void(size_t, Tensor)>& receive);

  /// While a Pause lives, its tape records nothing.
  class [[nodiscard]] Pause {
   public:
    explicit Pause(GradientTape& tape);
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

   private:
    std::weak_ptr<Recording> recording_;
  };

  /// Pauses this tape for a scope: `{ auto paused = tape.pause(); ... }`. Other tapes go on recording.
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
