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
  /// The gradients are sent, while the backward pass goes on, whenever so many bytes of them are complete.
  int64_t bucket_bytes = 8 << 20;

  /// Whether a job of one rank also sends its gradients, to itself. That shows what it costs, and that NCCL works.
  bool exchange_alone = false;
};

namespace detail {
void make_data_parallel(optim::Optimizer& optimizer, const DataParallelOptions& options);
}

/// All ranks call this. They get rank 0's parameters, optimizer state and random state. From then on the optimizer, and
/// every copy of it, steps down the mean of the ranks' gradients, and `minimize` gives the mean of their losses.
///
/// Inside the loss, as for dropout, each rank has random numbers of its own. Elsewhere all draw the same ones.
template <std::derived_from<optim::Optimizer> Optimizer>
Optimizer data_parallel(Optimizer optimizer, const DataParallelOptions& options = {}) {
  detail::make_data_parallel(optimizer, options);
  return optimizer;
}

/// This rank's part of each batch of a loader. All ranks make such a loader together, and shuffle as rank 0 does.
data::Shard shard();

/// All ranks call this, and get rank 0's values, as of a batch norm's running statistics. If the names or the shapes
/// differ between them, nothing changes.
void broadcast_state(const NamedVariables& variables);
void broadcast_state(const Stateful auto& object) { broadcast_state(NamedVariables(object.state())); }

}  // namespace reel::distributed

#pragma GCC visibility pop
