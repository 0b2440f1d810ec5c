// Mixed precision: weights stay f32, and the ops that gain from a narrower float compute in one.
#pragma once

#include <optional>

#include "reel/core/dtype.h"
#include "reel/core/mode.h"

#pragma GCC visibility push(default)

namespace reel {

/// A scope for mixed precision. While it lives, on the thread that made it and on every device:
///   - matmul, linear, einsum of two or more operands, the convolutions and attention convert their f32, f16 and bf16
///     inputs to `dtype`;
///   - sum, prod, mean, var, stddev, logsumexp, running sums and products, segment_sum, segment_mean, softmax,
///     log_softmax, layer_norm, group_norm, rms_norm and the losses convert f16 and bf16 inputs to f32.
/// Gradients come back in each source's own dtype, wherever they are taken. Scopes nest.
class Autocast {
 public:
  /// `dtype` is bf16 or f16. Pass std::nullopt to switch an enclosing scope off.
  explicit Autocast(std::optional<DType> dtype = DType::bf16);

  /// The dtype of this thread's innermost scope, or nothing if autocast is off.
  static std::optional<DType> dtype();

 private:
  Mode::Scope scope_;
};

}  // namespace reel

#pragma GCC visibility pop
