// Which examples make up each batch of an epoch.
#pragma once

#include <cstdint>
#include <vector>

#include "reel/data/loader_options.h"

namespace reel::data::detail {

int64_t batch_count(int64_t examples, const LoaderOptions& options);

/// How many examples of a batch of `size` are the shard's.
int64_t share_of(int64_t size, const Shard& shard);

/// It is the same on every machine. Checkpoints rely on that, so its numbers must never change.
class Order {
 public:
  Order(int64_t examples, const LoaderOptions& options, uint64_t seed, int64_t epoch);

  /// Those of the shard.
  std::vector<int64_t> indices_of(int64_t batch) const;

  /// Whether every batch holds consecutive examples.
  bool is_sequential() const { return indices_.empty(); }

  uint64_t seed_of(int64_t index) const;

 private:
  int64_t examples_;
  int64_t batch_size_;
  Shard shard_;
  uint64_t key_;
  std::vector<int64_t> indices_;
  std::vector<int64_t> batches_;  // The order of the full batches, if that is shuffled too.
};

}  // namespace reel::data::detail
