// checkpoint: saves memory in a gradient by computing a function's intermediate values again.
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

/// Wraps `function` so that a gradient saves only its inputs: its arguments, and the tensors and Variables that it
/// captures. The backward pass computes the intermediate values again. It uses the same random draws, and does not
/// repeat writes to Variables.
///
/// Under a tape or a transform, each call traces `function`. So `function` must follow the rules of `trace`.
template <class F>
auto checkpoint(F function) {
  return [function = std::move(function)]<class... Arguments>(const Arguments&... arguments) {
    constexpr detail::Misuse misuse = detail::check_call<const F, const Arguments&...>();
    if constexpr (misuse != detail::Misuse::none) {
      return detail::refuse<misuse>();
    } else {
      std::optional<decltype(tree::call_for_tree(function, arguments...))> like;
      std::vector<Tensor> results = detail::flat_checkpoint([&] {
        const auto result = tree::call_for_tree(function, arguments...);
        like.emplace(detail::skeleton_of(result));
        return tree::leaves(result);
      });
      return tree::unflatten(like.value(), std::move(results));
    }
  };
}

}  // namespace reel

#pragma GCC visibility pop
