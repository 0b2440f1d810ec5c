// Data-parallel training: each rank has the whole model, and a part of each batch.
//
//   auto optimizer = distributed::data_parallel(optim::AdamW(model.parameters()));
//   data::Loader batches({images, labels}, {.batch_size = 256, .shard = distributed::shard()});
#pragma once

#include <concepts>
#include <cstdint>

#include "reel/data/loader_options.h"
#include "reel/optim/optimizer.h"
#include "reel/state.h"

#pragma GCC visibility push(default)

namespace reel::distributed {

struct DataParallelOptions {
  /// Gradients are sent while the backward pass goes on, each time that this many bytes of them are complete.
  int64_t bucket_bytes = 8 << 20;

  /// Whether a job of one rank also sends its gradients, to itself. Use it to measure the overhead, or to test NCCL.
  bool exchange_alone = false;

  /// Whether the BatchNorm layers in the loss use the statistics of all ranks' examples, as in PyTorch's SyncBatchNorm.
  /// Each layer then costs a small collective in the forward pass, and another in the backward pass.
  bool sync_batch_norm = false;
};

namespace detail {
void make_data_parallel(optim::Optimizer& optimizer, const DataParallelOptions& options);
}

/// Makes an optimizer data-parallel. All ranks call this, and get rank 0's parameters, optimizer state and random
/// state. From then on, the optimizer and its copies use the mean of the ranks' gradients. `minimize` returns the mean
/// of the ranks' losses.
///
/// Inside the loss function, each rank draws its own random numbers, as dropout needs. Elsewhere, all ranks draw the
/// same numbers. For an optimizer that holds only a share of its state, see `shard_parameters`.
template <std::derived_from<optim::Optimizer> Optimizer>
Optimizer data_parallel(Optimizer optimizer, const DataParallelOptions& options = {}) {
  detail::make_data_parallel(optimizer, options);
  return optimizer;
}

/// The `shard` option that gives a loader this rank's part of each batch. All ranks must construct the loader together.
/// They all shuffle as rank 0 does.
data::Shard shard();

/// Copies rank 0's values, such as a batch norm's running statistics, to all ranks. All ranks call this. If the names
/// or shapes differ between ranks, it throws, and nothing changes. Shards are left as they are.
void broadcast_state(const NamedVariables& variables);
void broadcast_state(const Stateful auto& object) { broadcast_state(NamedVariables(object.state())); }

}  // namespace reel::distributed

#pragma GCC visibility pop
