// The loops that take the softmax of a row: for softmax, log-softmax, cross-entropy, attention and their backward ops.
#pragma once

#include <cstdint>

#include "reel/core/backend.h"

namespace reel::cpu {

/// Computes the rows from `begin` to `end`. A row is `width` contiguous f32 or f64 elements, and labels are in range.
using SoftmaxLoop = void (*)(const Buffers& buffers, int64_t width, int64_t begin, int64_t end);
SoftmaxLoop softmax_loop(const Op& op, DType dtype);

struct AttentionLoops {
  /// Replaces one row of f32 scores by its softmax, and returns the row's log-sum-exp. A row of only -inf becomes
  /// zeros.
  float (*weigh)(float* scores, int64_t count);

  /// Replaces the gradients of one row of softmax weights by the gradients of its scores.
  void (*pull_back)(const float* weights, float* gradients, int64_t count);
};

AttentionLoops attention_loops();

}  // namespace reel::cpu
