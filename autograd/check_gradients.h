// check_gradients: a function's derivatives against finite differences.
#pragma once

#include <optional>

#include "reel/autograd/sources.h"

#pragma GCC visibility push(default)

namespace reel {

struct CheckGradientsOptions {
  /// The highest order of derivative to check.
  int order = 2;

  /// Of the central differences; and the error that is allowed, relative to the derivative's size or to 1. By default
  /// both are 1e-6 for f64, and 1e-2 if any tensor is f32.
  std::optional<double> step = {};
  std::optional<double> tolerance = {};
};

namespace detail {

void flat_check_gradients(const SourceFunction& function, const Sources& sources, const CheckGradientsOptions& options);

}  // namespace detail

/// Throws unless the reverse and the forward derivatives of `function` at the tree `x` agree with finite differences,
/// along a fixed pseudo-random direction for each tensor. Every run of `function` gets the same random draws.
template <class F, class Tree>
void check_gradients(const F& function, const Tree& x, const CheckGradientsOptions& options = {}) {
  detail::OverLeaves f(function, x);
  detail::flat_check_gradients(f.flat(), detail::sources_of(x), options);
}

}  // namespace reel

#pragma GCC visibility pop
