// checkpoint: trades time for memory in a gradient.
#pragma once

#include <tuple>
#include <utility>
#include <vector>

#include "reel/autograd/sources.h"

#pragma GCC visibility push(default)

namespace reel {
namespace detail {

std::vector<Tensor> flat_checkpoint(const std::function<std::vector<Tensor>()>& function);

}  // namespace detail

/// `function`, of which a gradient keeps only what it reads: its arguments, and the tensors and Variables around it.
/// The rest is computed again in the backward pass, with the same random draws, and without writing any Variable again.
/// Under a tape or a transform each call traces `function`, so it must keep to the rules of `trace`.
template <class F>
auto checkpoint(F function) {
  return [function = std::move(function)](const auto&... arguments) {
    std::optional<decltype(tree::call_for_tree(function, arguments...))> like;
    std::vector<Tensor> results = detail::flat_checkpoint([&] {
      const auto result = tree::call_for_tree(function, arguments...);
      like.emplace(detail::skeleton_of(result));
      return tree::leaves(result);
    });
    return tree::unflatten(like.value(), std::move(results));
  };
}

}  // namespace reel

#pragma GCC visibility pop
