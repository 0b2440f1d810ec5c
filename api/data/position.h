// A loader's place in an epoch, and what that place is for a loader with other options.
#pragma once

#include <cstdint>

#include "reel/core/tensor.h"
#include "reel/data/loader_options.h"

namespace reel::data::detail {

/// How an epoch is cut into batches, which gives a batch's number its meaning. Checkpoints hold the fields in this
/// order.
struct EpochLayout {
  int64_t examples = 0;
  int64_t batch_size = 0;  ///< 0 if the layout is not known.
  int64_t drop_last = 0;
  int64_t shuffle = 0;
  int64_t grouping = 0;  ///< See `grouping_digest`.

  /// How many examples later each batch starts than its number says. It is 0 unless the epoch began with another size.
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

/// Throws unless the layout has such a batch, or has just that many.
void require_valid(const Position& position);

/// The position in `wanted`, shifted if need be, of the example that comes next at `saved`. Within an epoch whose order
/// has changed there is none, which is an error.
Position translated(const Position& saved, const EpochLayout& wanted);

}  // namespace reel::data::detail
