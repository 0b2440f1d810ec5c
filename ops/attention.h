// Attention, with PyTorch's layouts.
#pragma once

#include <optional>

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel {

struct AttentionOptions {
  /// A mask that broadcasts to [..., queries, keys]. With a bool mask, a query attends to the keys where the mask is
  /// true. A floating-point mask is added to the scores.
  Tensor mask = {};

  /// Query `i` attends only to keys 0 to `i`. This applies in addition to `mask`.
  bool causal = false;

  /// The factor of the scores. The default is 1 / sqrt(features).
  std::optional<double> scale = {};

  /// The probability of dropping each attention weight. If it is above 0, all the weights are held in memory.
  double dropout = 0;
};

/// `softmax(query * transpose(key) * scale) * value`. The query is [..., queries, features], the key is [..., keys,
/// features], and the value is [..., keys, value features]. Their leading axes broadcast. A query whose keys are all
/// masked gives zeros.
///
/// The result and its gradients take memory linear in the number of positions. That holds on the CPU for every dtype
/// but f64, and on a GPU for f16 and bf16. The other cases hold all the scores in memory, and so do the gradient of a
/// mask and higher derivatives.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace reel

#pragma GCC visibility pop
