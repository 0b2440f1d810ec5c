// The attributes of the attention primitives, and where their inputs are.
#pragma once

#include <cstddef>
#include <optional>

#include "reel/ops/internal/primitives.h"

namespace reel {

/// attention takes (query, key, value[, mask]). It returns the output, and the log-sum-exp of each row of scores.
/// attention_backward takes (gradient, query, key, value, output, log-sum-exp[, mask]), and returns the gradients of
/// the query, the key and the value.
///
/// The log-sum-exp is [batch, heads, positions] in the compute dtype. The mask has four axes and broadcasts to [batch,
/// heads, queries, keys]. It is bool, or has the query's dtype. All other tensors are [batch, heads, positions,
/// features]. A query that sees no key has an output of 0 and a log-sum-exp of -inf.
struct AttentionAttrs {
  double scale;
  Flag causal;  ///< Query `i` sees the keys up to `i` only.

  static constexpr auto fields() {
    return std::array{REEL_FIELD(AttentionAttrs, scale), REEL_FIELD(AttentionAttrs, causal)};
  }
};

/// extended_attention and its backward op are like the two above, with the other features of AttentionOptions. The
/// query may have a multiple of the key's heads. Up to two more inputs come before the mask:
///
///   lengths   i64 [batch], if `has_lengths` is set
///   states    i64 [streams, 2], if there is dropout. The streams divide the batch evenly. random_uniform turns each
///             state into a number for each weight of its sequences, and a number below the probability drops the
///             weight
struct ExtendedAttentionAttrs {
  double scale;
  Flag causal;
  int64_t window = 0;  ///< 0 if there is none.
  double dropout = 0;
  Flag has_lengths = false;

  static constexpr auto fields() {
    using Self = ExtendedAttentionAttrs;
    return std::array{REEL_FIELD(Self, scale), REEL_FIELD(Self, causal), REEL_FIELD(Self, window),
                      REEL_FIELD(Self, dropout), REEL_FIELD(Self, has_lengths)};
  }
};

/// A call of any of the four ops. The positions are among its inputs.
struct AttentionCall : ExtendedAttentionAttrs {
  /// Windows and lengths stay below this, so that sums of positions cannot overflow.
  static constexpr int64_t farthest = int64_t{1} << 60;

  AttentionCall(const Op& op, const Attrs& attrs, size_t input_count)
      : ExtendedAttentionAttrs{attrs.as<AttentionAttrs>().scale, attrs.as<AttentionAttrs>().causal},
        is_extended(&op == &prim::extended_attention || &op == &prim::extended_attention_backward),
        is_backward(&op == &prim::attention_backward || &op == &prim::extended_attention_backward),
        query(is_backward ? 1 : 0) {
    if (is_extended) static_cast<ExtendedAttentionAttrs&>(*this) = attrs.as<ExtendedAttentionAttrs>();
    lengths = is_backward ? 6 : 3;
    states = lengths + (has_lengths ? 1 : 0);
    mask = states + (dropout > 0 ? 1 : 0);
    has_mask = input_count > mask;
  }

  /// The factor of the weights that dropout keeps.
  double boost() const { return dropout == 1 ? 0 : 1 / (1 - dropout); }

  bool is_extended, is_backward, has_mask;
  size_t query, lengths, states, mask;
};

}  // namespace reel
