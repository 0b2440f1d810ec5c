// The loops that take the softmax of a row: for softmax, log-softmax, cross-entropy, attention and their backward ops.
#pragma once

#include <algorithm>
#include <cstdint>

#include "reel/core/backend.h"

namespace reel::cpu {

/// Computes the rows from `begin` to `end`. A row is `width` contiguous f32 or f64 elements, and labels are in range.
using SoftmaxLoop = void (*)(const Buffers& buffers, int64_t width, int64_t begin, int64_t end);
SoftmaxLoop softmax_loop(const Op& op, DType dtype);

/// Attention's f32 scores, with a row for each query. Every row has room for `keys` rounded up to whole cache lines.
struct Scores {
  /// How many keys a row's query sees. The scores after those may hold anything.
  int64_t seen(int64_t row) const { return std::min(first_seen + row, keys); }

  float* first;
  int64_t rows, keys, stride;
  int64_t first_seen;
};

/// Both loops write zeros for the keys that a query does not see.
struct AttentionLoops {
  /// Replaces each row by its softmax. A row of only -inf becomes zeros. `log_totals`, unless it is null, receives each
  /// row's log-sum-exp.
  void (*weigh)(const Scores& scores, float* log_totals);

  /// Replaces the gradients of the softmax weights, which have the weights' layout, by the gradients of the scores.
  void (*pull_back)(const Scores& weights, float* gradients);
};

AttentionLoops attention_loops();

}  // namespace reel::cpu
