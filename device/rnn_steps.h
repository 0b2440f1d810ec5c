// The loops over time of rnn and rnn_backward, which every device builds from the same few kernels.
#pragma once

#include "reel/core/backend.h"
#include "reel/ops/internal/primitives.h"

namespace reel {

/// The kernels of one time step. They work on row-major tensors without the time axis, and share one scratch memory.
struct RnnSteps {
  /// Requests all of the op's inputs in row-major order.
  explicit RnnSteps(KernelRequest& request);

  /// Returns the kernel of the whole op. Set the three kernels below first.
  Kernel unrolled() &&;

  RnnAttrs attrs;
  bool backward;
  DType dtype;
  int64_t steps, batch, hidden;
  int64_t gates_width, state_width;

  /// Runs once before the steps, with the weight as its input. In the backward op, it also fills its output, which is
  /// the gradient of a state, with zeros.
  Kernel start;

  /// In the forward op, takes (state, weight, bias) and writes `recurrent`. In the backward op, takes (gradient of
  /// `recurrent`, weight) and adds to the gradient of a state.
  Kernel product;

  /// In the forward op, takes (projected, recurrent, state, active) and writes the next state. The backward op also
  /// takes the next state's gradient, and writes the gradients of `projected`, `recurrent` and `state`. On entry, that
  /// third output holds what later steps add to the next state's gradient.
  Kernel cell;
};

}  // namespace reel
