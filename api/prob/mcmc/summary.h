// A table of posterior statistics for each scalar parameter: `std::cout << prob::summary(posterior);`
#pragma once

#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "reel/prob/mcmc/samplers.h"

#pragma GCC visibility push(default)

namespace reel::prob {

struct Summary {
  /// The statistics of one scalar. diagnostics.h defines the five diagnostics from `mcse_mean` to `r_hat`.
  struct Row {
    std::string name;  ///< Such as "mu", "theta[3]" or "weight[0,2]".
    double mean, sd;
    double q5, median, q95;  ///< Quantiles, interpolated as NumPy does.
    double mcse_mean, mcse_sd, ess_bulk, ess_tail, r_hat;
    std::vector<int64_t> stuck_chains;  ///< Chains that are constant in one half. Any makes the diagnostics NaN.
  };

  std::vector<Row> rows;

  /// The first row with this name. Throws if there is none.
  const Row& operator[](std::string_view name) const;
};

namespace detail {
Summary flat_summary(const std::vector<Tensor>& draws, const std::vector<std::string>& names);
}

/// Summarises a tree whose tensors have the axes [chains, draws, ...]. `names` has one name for each tensor. The
/// default is the tree's `leaf_names`.
template <class Tree>
Summary summary(const Tree& draws, const std::vector<std::string>& names = {}) {
  return detail::flat_summary(tree::leaves(draws), names.empty() ? leaf_names(draws) : names);
}

/// Summarises a sampler's draws, under the names that the sampler used.
template <class Tree>
Summary summary(const Posterior<Tree>& posterior) {
  return prob::summary(posterior.draws, posterior.names);
}

/// The table as text: the headings, a line for each row, and then a note on any chains that are stuck.
std::string format_as(const Summary& summary);
std::ostream& operator<<(std::ostream& out, const Summary& summary);

}  // namespace reel::prob

#pragma GCC visibility pop
