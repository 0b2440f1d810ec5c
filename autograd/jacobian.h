// Jacobians, Hessians and Hessian-vector products, built on vmap, vjp and jvp.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "reel/autograd/gradients.h"
#include "reel/autograd/jvp.h"

#pragma GCC visibility push(default)

namespace reel {

/// Reverse mode costs one pass for each element of the result. Forward mode costs one for each element of the argument.
enum class DerivativeMode : uint8_t { reverse, forward };

struct JacobianOptions {
  DerivativeMode mode = DerivativeMode::reverse;
};

namespace detail {

/// Element [i][k] is the derivative of result `i` with respect to source `k`.
std::vector<std::vector<Tensor>> flat_jacobian(const SourceFunction& function, const Sources& sources,
                                               DerivativeMode mode);

}  // namespace detail

/// `jacobian(f)(x, others...)` returns the Jacobian with respect to `x`. It has the axes of `f(x, others...)`, and then
/// the axes of `x`. For trees, it has the structure of the result, with the structure of `x` at each leaf. Template
/// arguments choose other arguments than the first, as for `grad`.
template <size_t... Chosen, class F>
auto jacobian(F function, JacobianOptions options = {}) {
  return [function = std::move(function), options]<class... Arguments>(const Arguments&... arguments) {
    constexpr detail::Misuse misuse = detail::check_chosen<F, Arguments...>(std::index_sequence<Chosen...>());
    if constexpr (misuse != detail::Misuse::none) {
      return detail::refuse<misuse>();
    } else {
      const auto x = detail::chosen<Chosen...>(arguments...);
      const auto of_x = detail::of_chosen<Chosen...>(function, arguments...);
      detail::OverLeaves f(of_x, x);
      auto rows = detail::flat_jacobian(f.flat(), detail::sources_of(x), options.mode);
      auto next = rows.begin();
      return tree::map([&](const Tensor&) { return tree::unflatten(x, std::move(*next++)); }, f.structure());
    }
  };
}

/// `hessian(f)(x, others...)` returns the Jacobian of the Jacobian. It runs forward mode over reverse mode.
template <size_t... Chosen, class F>
auto hessian(F function) {
  return jacobian<Chosen...>(jacobian<Chosen...>(std::move(function)), {.mode = DerivativeMode::forward});
}

/// Returns the Hessian of `function` at the tree `x`, times `direction`. It costs as much as a few gradients.
template <class F, class Tree, class Direction>
auto hvp(const F& function, const Tree& x, const Direction& direction) {
  constexpr detail::Misuse misuse = detail::check_unary<F, Tree, Direction>();
  if constexpr (misuse != detail::Misuse::none) {
    return detail::refuse<misuse>();
  } else {
    return jvp(grad([&](const auto& at) -> Tensor { return function(at); }), x, direction).second;
  }
}

}  // namespace reel

#pragma GCC visibility pop
