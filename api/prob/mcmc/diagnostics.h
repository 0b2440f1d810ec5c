// Convergence diagnostics and effective sample sizes for Markov chains. They follow Vehtari, Gelman, Simpson, Carpenter
// and Bürkner (2021).
//
// Each function takes draws of any dtype with the axes [chains, draws, ...]. It returns f64 with the axes [...], on the
// same device. Each chain is split into two halves. An element's result is NaN if any of its draws is NaN or infinite,
// if the chains have fewer than 4 draws, or if the element is constant in half of some chain. The functions run on the
// host, so they cannot be traced or differentiated.
#pragma once

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel::prob {

/// The rank-normalised split R-hat. It is the larger of two values: R-hat of the draws, and R-hat of their distances
/// from the median. Above 1.01, the chains disagree.
Tensor r_hat(const Tensor& draws);

/// The effective sample size of the rank-normalised draws.
Tensor ess_bulk(const Tensor& draws);

/// The smaller of the effective sample sizes for the 5% and 95% quantiles.
Tensor ess_tail(const Tensor& draws);

/// The Monte Carlo standard error of the draws' mean.
Tensor mcse_mean(const Tensor& draws);

/// The Monte Carlo standard error of the draws' standard deviation.
Tensor mcse_sd(const Tensor& draws);

}  // namespace reel::prob

#pragma GCC visibility pop
