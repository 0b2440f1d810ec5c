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

  /// The probability of dropping each attention weight.
  double dropout = 0;

  /// A sliding window: a query attends only to keys that are fewer than this many positions away.
  std::optional<int64_t> window = {};

  /// Integers that say how many of the keys exist: one for all sequences, or one for each position on the first axis.
  /// The other keys and values are never used. The queries then belong to the last of the existing positions, for
  /// `causal` and for `window`.
  Tensor key_lengths = {};
};

/// `softmax(query * transpose(key) * scale) * value`. The query is [..., queries, features], the key is [..., keys,
/// features], and the value is [..., keys, value features]. Their leading axes broadcast. A query whose keys are all
/// masked gives zeros.
///
/// With four or more axes, the query may have a multiple of the heads that the key and the value have on axis -3. Each
/// run of neighbouring query heads then shares one head of keys and values.
///
/// The result and its gradients take memory linear in the number of positions. On a GPU, that holds only for f16 and
/// bf16, without dropout, a window or lengths. The other cases hold all the scores in memory, and so do the gradient of
/// a mask and higher derivatives.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

struct RotaryOptions {
  /// Pair `i` of `n` turns by `base^(-i / n)` radians for each position.
  double base = 10000;

  /// Instead of `base`: a vector with the radians for each pair. If there are too few for all the features, the last
  /// features stay as they are.
  Tensor frequencies = {};

  /// Whether a pair is two neighbouring features. By default it is feature `i` and feature `n + i`, as in transformers.
  bool interleaved = false;
};

/// Rotary position embedding, for queries and keys of [..., positions, features]. It turns each pair of features by an
/// angle that grows with the position. `positions` broadcasts to the shape of `x` without its last axis, except
/// that a matrix is [batch, positions], and serves all heads.
Tensor rotary_embedding(const Tensor& x, const Tensor& positions, const RotaryOptions& options = {});

}  // namespace reel

#pragma GCC visibility pop
