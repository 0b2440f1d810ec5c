// For an example that `mpirun` may start several times over.
#pragma once

#include <optional>

#include "reel/distributed/distributed.h"

namespace reel::examples {

/// Returns `load()`. Rank 0 calls it before the other ranks, so that files are downloaded only once.
template <class Load>
auto first_rank_first(const Load& load) {
  std::optional<decltype(load())> loaded;
  distributed::on_first_rank([&] { loaded.emplace(load()); });
  return loaded ? std::move(*loaded) : load();
}

}  // namespace reel::examples
