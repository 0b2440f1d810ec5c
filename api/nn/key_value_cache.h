// A cache of attention's keys and values, for decoding a few positions at a time.
//
//   const Tensor positions = cache.next_positions(n);
//   ...
//   cache.append(keys, values);
//   const Tensor mixed = cache.attend(queries);
#pragma once

#include <optional>

#include "reel/core/default_device.h"
#include "reel/core/default_dtype.h"
#include "reel/core/variable.h"
#include "reel/ops/operand.h"

#pragma GCC visibility push(default)

namespace reel::nn {

struct KeyValueCacheOptions {
  std::optional<int64_t> value_features = {};  ///< By default, the values have as many features as the keys.
  DType dtype = default_dtype();
  Device device = default_device();
  bool separate_lengths = false;  ///< Each sequence of the batch has a length of its own.
};

struct CachedAttentionOptions {
  /// A mask as for `scaled_dot_product_attention`. It broadcasts to [batch, heads, queries, capacity].
  Tensor mask = {};

  /// If true, the queries belong to the last cached positions, and each query sees the keys up to its own position. If
  /// false, each query sees all cached keys.
  bool causal = true;

  std::optional<double> scale = {};  ///< The default is 1 / sqrt(features).
  double dropout = 0;
  std::optional<int64_t> window = {};  ///< A query sees only the keys that are fewer than this many positions away.
};

/// The cache has a fixed capacity and keeps its length in a Variable, so one traced step serves every position. On the
/// CPU, that step's time follows the length. Copies share their contents. No gradient flows through the cache to the
/// keys and values.
class KeyValueCache {
 public:
  KeyValueCache(int64_t batch, int64_t heads, int64_t capacity, int64_t features,
                const KeyValueCacheOptions& options = {});

  /// Appends keys and values of [batch, heads, n, features], in place. Exceeding the capacity is an error, and
  /// overwrites nothing. In a graph or on a GPU, that error reports an index out of range.
  void append(const Tensor& new_keys, const Tensor& new_values) const;

  /// The attention of `query`, [batch, heads, n, features], over the cached keys and values. The query may have a
  /// multiple of the cache's heads.
  Tensor attend(const Tensor& query, const CachedAttentionOptions& options = {}) const;

  /// The number of cached positions, as an i64 tensor. It is 0-d, or [batch] with separate lengths.
  Tensor length() const { return length_; }

  /// The positions that the next `count` keys will have: [count], or [batch, count] with separate lengths.
  Tensor next_positions(int64_t count) const;

  /// The most positions that the cache can hold.
  int64_t capacity() const { return keys.shape()[2]; }

  /// Forgets all but the first `kept` positions, and takes no time for those. With separate lengths, `kept` may be
  /// [batch]. A sequence that is shorter already stays as it is.
  void truncate(Operand kept) const;

  /// Empties the cache.
  void reset() const;

  void to(Device device) const;
  NamedVariables state() const { return {{"keys", keys}, {"values", values}, {"length", length_}}; }

  /// [batch, heads, capacity, features]. After the length come the positions that `truncate` has forgotten, and then
  /// zeros. While you hold a tensor that was read from either Variable, `append` has to copy its whole buffer.
  Variable keys;
  Variable values;

 private:
  Variable length_;
};

}  // namespace reel::nn

#pragma GCC visibility pop
