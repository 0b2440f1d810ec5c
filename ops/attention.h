// Attention, with PyTorch's layouts.
#pragma once

#include <optional>

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel {

struct AttentionOptions {
  /// Broadcasts to [..., queries, keys]. If it is bool, a query sees the keys where it is true. If it is
  /// floating-point, it is added to the scores.
  Tensor mask = {};

  /// Query `i` sees the keys up to `i` only, as well.
  bool causal = false;

  /// Multiplies the scores. It is 1 / sqrt(features) if left out.
  std::optional<double> scale = {};

  /// The probability of dropping each weight. Above 0, all the weights are held in memory.
  double dropout = 0;
};

/// `softmax(query * transpose(key) * scale) * value`, for [..., queries, features], [..., keys, features] and
/// [..., keys, value features], whose leading axes broadcast. A query that sees no key gives zeros.
///
/// The result and its gradients take memory linear in the number of positions: on the CPU for all but f64, and on a
/// GPU for f16 and bf16. Other cases, a mask's gradient and higher derivatives hold all the scores.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace reel

#pragma GCC visibility pop
