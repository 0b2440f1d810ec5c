// How a Loader orders, pads and prepares its batches.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "reel/core/device.h"
#include "reel/core/scalar.h"

#pragma GCC visibility push(default)

namespace reel::data {

/// One of several loaders over the same examples, which divide each batch between them. `distributed::shard()` gives a
/// rank's.
struct Shard {
  int64_t index = 0;
  int64_t count = 1;

  /// Turns the seed that this loader has drawn into the one that all use. Without it, give them all one `seed`.
  std::function<uint64_t(uint64_t drawn)> common_seed = {};
};

struct LoaderOptions {
  /// Of the whole batch, in all shards together.
  int64_t batch_size = 32;

  /// Whether each epoch has an order of its own, which depends only on the seed and the epoch.
  bool shuffle = true;

  /// Whether a last batch with fewer than `batch_size` examples is left out; or is filled up with rows of padding, in
  /// which a Sequence has the length 0.
  bool drop_last = false;
  bool pad_last = false;

  /// By default it is drawn from reel::random as the loader is constructed, unless nothing can depend on it.
  std::optional<uint64_t> seed = {};

  /// The threads that prepare batches in the background, and how many batches each may be ahead. With no workers, the
  /// caller prepares each batch when it asks for it. The batches are the same either way.
  int64_t workers = 0;
  int64_t prefetch = 2;

  /// Where batches are delivered. By default: where the tensors are; or, for a function's examples, on the default
  /// device as the loader is constructed.
  std::optional<Device> device = {};

  /// The rising lengths to which Sequences are padded; by default the powers of two. A batch takes the first that holds
  /// its longest, so a traced step needs one graph for each. A longer Sequence than the last is an error.
  std::vector<int64_t> buckets = {};

  /// Whether all of a batch's Sequence fields take the same bucket, so that graphs are not needed for each combination.
  bool same_bucket = false;

  /// What each field of an example is padded with. By default 0.
  std::vector<Scalar> padding_values = {};

  /// If it gives each example's length, examples of the same bucket are put into the same batches.
  std::vector<int64_t> group_by_length = {};

  /// The part of each batch that is handed out. The parts' sizes differ by at most 1. If a last batch has fewer
  /// examples than there are shards, some are repeated, so that no part is empty.
  Shard shard = {};
};

}  // namespace reel::data

#pragma GCC visibility pop
