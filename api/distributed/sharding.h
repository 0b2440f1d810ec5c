// Sharded training: each rank keeps only its share of the optimizer's state, the gradients and the parameters.
//
//   auto shards = distributed::shard_parameters(model.parameters(), distributed::Sharding::parameters);
//   auto optimizer = distributed::data_parallel(optim::AdamW(shards));
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "reel/autograd/sources.h"
#include "reel/core/variable.h"

#pragma GCC visibility push(default)

namespace reel::distributed {

enum class Sharding : uint8_t {
  optimizer,   ///< Shards the optimizer's state and the gradients. Each rank keeps the whole parameters.
  parameters,  ///< Shards the parameters too. An op gathers those that it reads, and then frees them.
};

/// Splits rank 0's values of the parameters between the ranks, and returns this rank's shard of each as a vector. All
/// ranks call this. Construct an optimizer from the shards, and pass it to `data_parallel`. With only one rank, the
/// parameters are their own shards.
///
/// A later call returns the same shards, and may change the sharding. So `Sharding::optimizer` makes a model whole
/// again.
std::vector<Variable> shard_parameters(const std::vector<Variable>& parameters, Sharding sharding);

namespace detail {
std::vector<Tensor> flat_with_gathered_parameters(const std::function<std::vector<Tensor>()>& function);
}

/// Calls `function`, in which a model with `Sharding::parameters` works as it does in `minimize`. All ranks call this,
/// and must use the same parameters in the same order. The function returns a tensor, a tree of tensors, or nothing.
template <class F>
auto with_gathered_parameters(F function) {
  std::optional<decltype(tree::call_for_tree(function))> like;
  std::vector<Tensor> results = detail::flat_with_gathered_parameters([&] {
    const auto result = tree::call_for_tree(function);
    like.emplace(reel::detail::skeleton_of(result));
    return tree::leaves(result);
  });
  return tree::unflatten(like.value(), std::move(results));
}

}  // namespace reel::distributed

#pragma GCC visibility pop
