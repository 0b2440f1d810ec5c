// The loops that turn attention's scores into weights, and back.
#pragma once

#include <algorithm>
#include <cstdint>

namespace reel::cpu {

/// Scores with a row for each query. Every row has room for `keys` rounded up to whole cache lines.
template <class T>
struct Scores {
  /// How many keys a row's query sees, which is at least 1. The scores after those may hold anything.
  int64_t seen(int64_t row) const { return std::min(first_seen + row, keys); }

  T* first;
  int64_t rows, keys, stride;
  int64_t first_seen;
};

/// The first two loops write zeros for the keys that a query does not see.
template <class T>
struct AttentionLoops {
  /// Replaces each row by its softmax. A row of only -inf becomes zeros. `log_totals`, unless it is null, receives each
  /// row's log-sum-exp.
  void (*weigh)(const Scores<T>& scores, T* log_totals);

  /// Replaces the gradients of the softmax weights, which have the weights' layout, by the gradients of the scores.
  void (*pull_back)(const Scores<T>& weights, T* gradients);

  /// Multiplies each element by 0 if its random number is below the probability, and otherwise by `boost`.
  void (*drop)(const T* from, T* to, const float* numbers, int64_t count, float probability, T boost);
};

template <class T>
AttentionLoops<T> attention_loops();

}  // namespace reel::cpu
