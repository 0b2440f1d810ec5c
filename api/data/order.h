// Which examples make up each batch of an epoch.
#pragma once

#include <cstdint>
#include <vector>

#include "reel/data/loader_options.h"

namespace reel::data::detail {

/// How many examples of a batch of `size` are the shard's.
int64_t share_of(int64_t size, const Shard& shard);

/// Stands for all that the order of groups by length depends on, but the seed and `shuffle`. It is 0 without groups.
int64_t grouping_digest(const LoaderOptions& options);

/// It is the same on every machine. Checkpoints rely on that, so its numbers must never change.
class Order {
 public:
  /// Each batch starts `shift` examples later than its number says. With `group_by_length` that is 0.
  Order(int64_t examples, const LoaderOptions& options, uint64_t seed, int64_t epoch, int64_t shift);

  /// Those of the shard.
  std::vector<int64_t> indices_of(int64_t batch) const;

  /// Whether every batch holds consecutive examples.
  bool is_sequential() const { return indices_.empty(); }

  uint64_t seed_of(int64_t index) const;

 private:
  int64_t examples_;
  int64_t batch_size_;
  int64_t shift_;
  Shard shard_;
  uint64_t key_;
  std::vector<int64_t> indices_;
  std::vector<int64_t> batches_;  // The order of the full batches, if that is shuffled too.
};

}  // namespace reel::data::detail
