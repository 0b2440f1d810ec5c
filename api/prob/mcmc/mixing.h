// How well chains mix, from the variances within and between them and from their autocovariances.
#pragma once

#include <cstddef>
#include <vector>

namespace reel::prob::mcmc {

/// At least two chains of at least two finite values, one after another.
struct Series {
  std::vector<double> values;
  size_t length;

  size_t chains() const { return values.size() / length; }
};

/// Gelman and Rubin's R-hat.
double scale_reduction(Series series);

/// With the autocorrelations cut off and smoothed by Geyer's initial monotone sequence.
double effective_size(Series series);

}  // namespace reel::prob::mcmc
