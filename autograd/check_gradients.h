// check_gradients: compares a function's derivatives with finite differences.
#pragma once

#include <optional>

#include "reel/autograd/sources.h"

#pragma GCC visibility push(default)

namespace reel {

struct CheckGradientsOptions {
  /// The highest order of derivative to check.
  int order = 2;

  /// The step of the central differences. The default is 1e-6 for f64, and 1e-2 if any tensor is f32.
  std::optional<double> step = {};

  /// The allowed error, relative to the derivative's size, or to 1 if that is larger. It has the same default as
  /// `step`.
  std::optional<double> tolerance = {};
};

namespace detail {

void flat_check_gradients(const SourceFunction& function, const Sources& sources, const CheckGradientsOptions& options);

}  // namespace detail

/// Throws unless the reverse-mode and forward-mode derivatives of `function` at the tree `x` agree with finite
/// differences. Each tensor is checked along a fixed pseudo-random direction. Every run of `function` gets the same
/// random draws.
template <class F, class Tree>
void check_gradients(const F& function, const Tree& x, const CheckGradientsOptions& options = {}) {
  constexpr detail::Misuse misuse = detail::check_unary<F, Tree>();
  if constexpr (misuse != detail::Misuse::none) {
    detail::refuse<misuse>();
  } else {
    detail::OverLeaves f(function, x);
    detail::flat_check_gradients(f.flat(), detail::sources_of(x), options);
  }
}

}  // namespace reel

#pragma GCC visibility pop
