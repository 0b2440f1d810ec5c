// Which examples make up each batch of an epoch, and a loader's position in that order.
#pragma once

#include <cstdint>
#include <vector>

#include "reel/core/tensor.h"
#include "reel/data/loader_options.h"

namespace reel::data::detail {

/// The length to which a Sequence is padded. Throws if no bucket is long enough.
int64_t bucket_for(int64_t length, const LoaderOptions& options);

/// How many examples the shard gets from a batch of `size`.
int64_t share_of(int64_t size, const Shard& shard);

/// A hash of everything that the order under `group_by_length` depends on, except the seed and `shuffle`. It is 0 if
/// examples are not grouped.
int64_t grouping_digest(const LoaderOptions& options);

/// The order of an epoch's examples. It is the same on every machine. Checkpoints rely on the order, so it must never
/// change for a given seed.
class Order {
 public:
  /// Each batch starts `shift` examples later than its number says. With `group_by_length`, `shift` must be 0.
  Order(int64_t examples, const LoaderOptions& options, uint64_t seed, int64_t epoch, int64_t shift);

  /// The indices of the shard's examples in a batch.
  std::vector<int64_t> indices_of(int64_t batch) const;

  /// Whether every batch holds consecutive examples.
  bool is_sequential() const { return indices_.empty(); }

  /// The seed of an example's random numbers.
  uint64_t seed_of(int64_t index) const;

 private:
  int64_t examples_;
  int64_t batch_size_;
  int64_t shift_;
  Shard shard_;
  uint64_t key_;
  std::vector<int64_t> indices_;
  std::vector<int64_t> batches_;  // The order of the full batches, under `group_by_length`.
};

/// How an epoch is cut into batches. A batch's number has a meaning only together with this layout. Checkpoints store
/// the fields in this order.
struct EpochLayout {
  int64_t examples = 0;
  int64_t batch_size = 0;  ///< 0 if the layout is not known.
  int64_t drop_last = 0;
  int64_t shuffle = 0;
  int64_t grouping = 0;  ///< See `grouping_digest`.

  /// How many examples later each batch starts than its number says. It is 0 unless the epoch began with another
  /// batch size.
  int64_t shift = 0;

  static EpochLayout of(int64_t examples, const LoaderOptions& options);
  static EpochLayout from_tensor(const Tensor& fields);
  Tensor to_tensor() const;

  int64_t batch_count() const;

  bool operator==(const EpochLayout&) const = default;
};

struct Position {
  int64_t batch;
  EpochLayout layout;
};

/// Throws unless the position is at a batch of its layout, or at the end of the epoch.
void require_valid(const Position& position);

/// Converts a saved position to the layout `wanted`, so that the same example comes next. The result's layout has a
/// `shift` if that is needed. Throws if `saved` is in the middle of an epoch whose order has changed.
Position translated(const Position& saved, const EpochLayout& wanted);

}  // namespace reel::data::detail
