// Gradient clipping. Undefined gradients, such as those of frozen parameters, are skipped.
#pragma once

#include "reel/optim/optimizer.h"

#pragma GCC visibility push(default)

namespace reel::optim {

/// The Euclidean norm of all the gradients' elements together. The result is f64 if any gradient is, and f32
/// otherwise. The squares inside do not overflow or underflow.
Tensor global_norm(const Gradients& gradients);

/// Returns the gradients, scaled down by one common factor so that their global norm is at most `max_norm`.
[[nodiscard]] Gradients clip_grad_norm(Gradients gradients, double max_norm);

/// Returns the gradients, with each element clamped to [-limit, limit].
[[nodiscard]] Gradients clip_grad_value(Gradients gradients, double limit);

/// Transforms that clip the gradients of every step: `optimizer.add_gradient_transform(optim::clip_grad_norm(1.0))`.
[[nodiscard]] GradientTransform clip_grad_norm(double max_norm);
[[nodiscard]] GradientTransform clip_grad_value(double limit);

template <std::same_as<std::vector<Variable>> Parameters>
REEL_MISTAKE("parameters store no gradients: write `optimizer.add_gradient_transform(optim::clip_grad_norm(1.0))`")
void clip_grad_norm(const Parameters& parameters, double max_norm);

}  // namespace reel::optim

#pragma GCC visibility pop
