// Formulas for large counts and concentrations, all in f64. In the usual formulas, terms of the size n log(n) cancel.
// These versions remove those terms algebraically, as in Loader's "Fast and accurate computation of binomial
// probabilities" (2000).
#pragma once

#include "reel/prob/density.h"

namespace reel::prob::detail {

/// Up to this size, the usual formulas lose only about 1e-12.
inline constexpr double large_size = 1000;

/// `lgamma(a) - (a - 1/2) log(a) + a - log(2 pi) / 2` for a > 0, and its derivative.
Tensor stirling_error(In a);
Tensor stirling_slope(In a);

/// `lgamma(a) - a log(a) + a` for a > 0, and its derivative `digamma(a) - log(a)`.
Tensor reduced_lgamma(In a);
Tensor reduced_digamma(In a);

/// `k log(k / m) - k + m` for k, m >= 0, which is the divergence between Poissons with these means.
Tensor deviance(In k, In m);

/// `(a - 1) log(x) - rate x + a log(rate) - lgamma(a)` for x >= 0. `share` says that `x` is one of several values that
/// add up to 1. The term `rate x` then adds nothing to the derivative with respect to `x`.
Tensor log_gamma_density(Zeros* zeros, In x, In a, In rate, bool share = false);

/// `log(n! / (k! j!)) + k log_p + j log_q` for counts with k + j = n, and the finite logarithms of p and 1 - p.
Tensor log_binomial_mass(In k, In j, In n, In log_p, In log_q);

}  // namespace reel::prob::detail
