// The keys and values of the positions that attention has seen, for decoding a few positions at a time.
//
//   const Tensor positions = cache.length() + arange(n);
//   ...
//   cache.append(keys, values);
//   const Tensor mixed = cache.attend(queries);
#pragma once

#include <optional>

#include "reel/core/default_device.h"
#include "reel/core/default_dtype.h"
#include "reel/core/variable.h"

#pragma GCC visibility push(default)

namespace reel::nn {

struct KeyValueCacheOptions {
  std::optional<int64_t> value_features = {};  ///< As many as the keys have, if left out.
  DType dtype = default_dtype();
  Device device = default_device();
};

struct CachedAttentionOptions {
  /// As in `scaled_dot_product_attention`. It broadcasts to [batch, heads, queries, capacity].
  Tensor mask = {};

  /// The queries stand at the last positions that are held, and each sees those up to its own. Otherwise it sees all.
  bool causal = true;

  std::optional<double> scale = {};  ///< It is 1 / sqrt(features) if left out.
  double dropout = 0;
};

/// Its shapes never change and its length is a Variable, so one traced step serves every position. It is a handle, as a
/// Variable is. No gradient flows through it to the keys and values.
class KeyValueCache {
 public:
  KeyValueCache(int64_t batch, int64_t heads, int64_t capacity, int64_t features,
                const KeyValueCacheOptions& options = {});

  /// Writes [batch, heads, n, features] after what is held, in place. To pass the capacity is an error, and overwrites
  /// nothing. In a graph or on a GPU, that error speaks of an index out of range for `scatter`.
  void append(const Tensor& new_keys, const Tensor& new_values) const;

  /// The attention of `query`, [batch, heads, n, features], over what is held.
  Tensor attend(const Tensor& query, const CachedAttentionOptions& options = {}) const;

  /// The number of positions held, as a 0-d i64; and the most that it can be.
  Tensor length() const { return length_; }
  int64_t capacity() const { return keys.shape()[2]; }

  /// Empties the cache.
  void reset() const;

  void to(Device device) const;
  NamedVariables state() const { return {{"keys", keys}, {"values", values}, {"length", length_}}; }

  /// [batch, heads, capacity, features], with zeros after the length. While a tensor holds the value of one of these,
  /// `append` has to copy it.
  Variable keys;
  Variable values;

 private:
  Variable length_;
};

}  // namespace reel::nn

#pragma GCC visibility pop
