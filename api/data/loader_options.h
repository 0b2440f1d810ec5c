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

/// Identifies one of several loaders that have the same examples, and divide each batch between them.
/// `distributed::shard()` returns the current rank's shard.
struct Shard {
  int64_t index = 0;
  int64_t count = 1;

  /// Turns the seed that this loader has drawn into the seed that all shards use. Without this function, give all
  /// shards the same `seed`.
  std::function<uint64_t(uint64_t drawn)> common_seed = {};
};

struct LoaderOptions {
  /// The size of a whole batch, counting all shards together.
  int64_t batch_size = 32;

  /// Whether each epoch has an order of its own, which depends only on the seed and the epoch.
  bool shuffle = true;

  /// Whether a last batch with fewer than `batch_size` examples is left out.
  bool drop_last = false;

  /// Whether such a batch is filled up with rows of padding. In those rows, a Sequence has the length 0.
  bool pad_last = false;

  /// The seed of the order and of the examples' random numbers. By default, the constructor draws it from reel::random.
  /// A loader over tensors that does not shuffle draws no seed.
  std::optional<uint64_t> seed = {};

  /// The number of threads that prepare batches in the background. With no workers, the caller's thread prepares each
  /// batch on demand. The batches are the same either way.
  int64_t workers = 0;

  /// How many batches each worker may prepare ahead.
  int64_t prefetch = 2;

  /// The device of the batches. By default, batches of tensors stay on the tensors' device. Batches of a function's
  /// examples go to the device that was the default when the loader was constructed.
  std::optional<Device> device = {};

  /// The lengths to which Sequences are padded, in rising order. The default is the powers of two. A batch takes the
  /// first bucket that holds its longest Sequence, so a traced step needs one graph for each bucket. A Sequence that is
  /// longer than the last bucket is an error.
  std::vector<int64_t> buckets = {};

  /// Whether all of a batch's Sequence fields take the same bucket, so that a traced step needs no graph for each
  /// combination of buckets.
  bool same_bucket = false;

  /// The padding value for each field of an example. The default is 0.
  std::vector<Scalar> padding_values = {};

  /// The length of each example. If it is given, examples of the same bucket are batched together.
  std::vector<int64_t> group_by_length = {};

  /// The part of each batch that this loader hands out. The parts' sizes differ by at most 1. If a last batch has fewer
  /// examples than there are shards, some are repeated, so that no part is empty.
  Shard shard = {};
};

}  // namespace reel::data

#pragma GCC visibility pop
