// Gradient clipping. Undefined gradients, as those of frozen parameters are, are passed over.
#pragma once

#include "reel/optim/optimizer.h"

#pragma GCC visibility push(default)

namespace reel::optim {

/// The Euclidean norm of all the gradients' elements together. It is f32, or f64 if a gradient is. No square
/// overflows or underflows on the way.
Tensor global_norm(const Gradients& gradients);

/// The gradients, scaled down alike so that their global norm is at most `max_norm`.
[[nodiscard]] Gradients clip_grad_norm(Gradients gradients, double max_norm);

/// The gradients, with each element held between `-limit` and `limit`.
[[nodiscard]] Gradients clip_grad_value(Gradients gradients, double limit);

/// The same for every step: `optimizer.add_gradient_transform(optim::clip_grad_norm(1.0))`.
[[nodiscard]] GradientTransform clip_grad_norm(double max_norm);
[[nodiscard]] GradientTransform clip_grad_value(double limit);

}  // namespace reel::optim

#pragma GCC visibility pop
