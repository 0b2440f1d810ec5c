// Whole derivatives, built on vmap, vjp and jvp.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "reel/autograd/gradients.h"
#include "reel/autograd/jvp.h"

#pragma GCC visibility push(default)

namespace reel {

/// Reverse mode costs a pass for each element of the result, and forward mode one for each element of the argument.
enum class DerivativeMode : uint8_t { reverse, forward };

struct JacobianOptions {
  DerivativeMode mode = DerivativeMode::reverse;
};

namespace detail {

/// For each result, its derivative for each source.
std::vector<std::vector<Tensor>> flat_jacobian(const SourceFunction& function, const Sources& sources,
                                               DerivativeMode mode);

}  // namespace detail

/// `jacobian(f)(x, others...)` has the axes of `f(x, others...)`, and then those of `x`. For trees, it is the structure
/// of the result with the structure of `x` at each leaf. Arguments are chosen as for `grad`.
template <size_t... Chosen, class F>
auto jacobian(F function, JacobianOptions options = {}) {
  return [function = std::move(function), options](const auto&... arguments) {
    const auto x = detail::chosen<Chosen...>(arguments...);
    const auto of_x = detail::of_chosen<Chosen...>(function, arguments...);
    detail::OverLeaves f(of_x, x);
    auto rows = detail::flat_jacobian(f.flat(), detail::sources_of(x), options.mode);
    auto next = rows.begin();
    return tree::map([&](const Tensor&) { return tree::unflatten(x, std::move(*next++)); }, f.structure());
  };
}

/// The Jacobian of the Jacobian: forward mode over reverse mode.
template <size_t... Chosen, class F>
auto hessian(F function) {
  return jacobian<Chosen...>(jacobian<Chosen...>(std::move(function)), {.mode = DerivativeMode::forward});
}

/// The Hessian of `f` at the tree `x`, times `direction`, at the cost of a few gradients.
template <class F, class Tree, class Direction>
auto hvp(const F& function, const Tree& x, const Direction& direction) {
  return jvp(grad([&](const auto& at) -> Tensor { return function(at); }), x, direction).second;
}

}  // namespace reel

#pragma GCC visibility pop
