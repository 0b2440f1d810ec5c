// Forward mode: each op's tangent is computed beside its value, and nothing is kept.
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

/// The results of `function`, and their tangents. An undefined tangent is zero, both here and there.
Duals push_forward(const SourceFunction& function, const Sources& sources, const std::vector<Tensor>& tangents);

/// The same for a user's arguments, and with zeros.
Duals flat_jvp(const SourceFunction& function, const Sources& sources, const std::vector<Tensor>& tangents);

}  // namespace detail

/// The pair of `f(x)` and its derivative in the direction `tangent`, which is a tree like `x`.
template <class F, class Tree, class Tangent>
auto jvp(const F& function, const Tree& x, const Tangent& tangent) {
  detail::OverLeaves f(function, x);
  detail::Duals results = detail::flat_jvp(f.flat(), detail::sources_of(x), tree::leaves(tangent));
  return std::pair{f.result(std::move(results.values)), f.result(std::move(results.tangents))};
}

}  // namespace reel

#pragma GCC visibility pop
