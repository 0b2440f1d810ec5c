// jvp: forward-mode derivatives, which compute each op's tangent beside its value and save nothing.
#pragma once

#include <utility>
#include <vector>

#include "reel/autograd/sources.h"

#pragma GCC visibility push(default)

namespace reel {
namespace detail {

struct Duals {
  std::vector<Tensor> values;
  std::vector<Tensor> tangents;
};

/// Runs `function` in forward mode, after checking the user's tangents. A result with no tangent gets zeros.
Duals flat_jvp(const SourceFunction& function, const Sources& sources, const std::vector<Tensor>& tangents);

}  // namespace detail

/// Returns a pair: `function(x)`, and its derivative in the direction `tangent`, which is a tree like `x`.
template <class F, class Tree, class Tangent>
auto jvp(const F& function, const Tree& x, const Tangent& tangent) {
  constexpr detail::Misuse misuse = detail::check_unary<F, Tree, Tangent>();
  if constexpr (misuse != detail::Misuse::none) {
    return detail::refuse<misuse, std::pair<Tensor, Tensor>>();
  } else {
    detail::OverLeaves f(function, x);
    detail::Duals results = detail::flat_jvp(f.flat(), detail::sources_of(x), tree::leaves(tangent));
    return std::pair{f.result(std::move(results.values)), f.result(std::move(results.tangents))};
  }
}

}  // namespace reel

#pragma GCC visibility pop
