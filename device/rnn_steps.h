// The loops over time of rnn and rnn_backward, which every device builds from the same few kernels.
#pragma once

#include "reel/core/backend.h"
#include "reel/ops/internal/primitives.h"

namespace reel {

/// The kernels of one step, on row-major tensors without the axis of time. They share one scratch memory.
struct RnnSteps {
  /// Asks for all of the op's tensors row-major.
  explicit RnnSteps(KernelRequest& request);

  /// The whole op, once the kernels below are set.
  Kernel unrolled() &&;

  RnnAttrs attrs;
  bool backward;
  DType dtype;
  int64_t steps, batch, hidden;
  int64_t gates_width, state_width;

  /// Runs once, on (weight). Going backward, it also fills its output, the gradient of a state, with zeros.
  Kernel start;

  /// Forward, (state, weight, bias) gives `recurrent`. Backward, (gradient of `recurrent`, weight) adds to the gradient
  /// of a state.
  Kernel product;

  /// Forward, (projected, recurrent, state, active) gives the next state. Backward, those and the next state's own
  /// gradient give the gradients of the first three. The third output comes in as what later steps add to the input's.
  Kernel cell;
};

}  // namespace reel
