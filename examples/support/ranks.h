// For an example that `mpirun` may start several times over.
#pragma once

#include <optional>

#include "reel/distributed/distributed.h"

namespace reel::examples {

/// Gives `load()`. Rank 0 goes first, so that what has to be downloaded is so only once.
template <class Load>
auto first_rank_first(const Load& load) {
  std::optional<decltype(load())> loaded;
  distributed::on_first_rank([&] { loaded.emplace(load()); });
  return loaded ? std::move(*loaded) : load();
}

}  // namespace reel::examples
