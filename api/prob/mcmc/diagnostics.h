// Whether Markov chains have converged, and how much their draws are worth, after Vehtari, Gelman, Simpson, Carpenter
// and Bürkner (2021).
//
// Each function takes draws of any dtype with the axes [chains, draws, ...], and gives f64 with the axes [...], on
// their device. Each chain counts as two halves. An element gets NaN if a draw of it is NaN or infinite, if the
// chains have under 4 draws, or if it never moves in a half of some chain. They run on the host, so they cannot be
// traced or differentiated.
#pragma once

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel::prob {

/// The rank-normalised split R-hat: the larger of that of the draws, and that of their distances from the median. Above
/// 1.01, the chains disagree.
Tensor r_hat(const Tensor& draws);

/// The effective sample size of the rank-normalised draws; and the lesser of those for the 5% and 95% quantiles.
Tensor ess_bulk(const Tensor& draws);
Tensor ess_tail(const Tensor& draws);

/// The Monte Carlo standard error of the draws' mean; and of their standard deviation.
Tensor mcse_mean(const Tensor& draws);
Tensor mcse_sd(const Tensor& draws);

}  // namespace reel::prob

#pragma GCC visibility pop
