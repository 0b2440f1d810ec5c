// Products, running sums and products, and differences. In all but `diff`, integers and bools give i64.
// No derivative divides, so those of any order are right at zeros.
#pragma once

#include <optional>

#include "reel/core/tensor.h"
#include "reel/ops/axes.h"

#pragma GCC visibility push(default)

namespace reel {

/// It takes the forms of `sum`. The product of nothing is 1.
Tensor prod(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

/// Along `axis`, or along the flattened tensor. Floats accumulate in f64.
Tensor cumsum(const Tensor& x, std::optional<int64_t> axis = {});
Tensor cumprod(const Tensor& x, std::optional<int64_t> axis = {});

struct CumulativeOptions {
  bool include_initial = false;  ///< The result is one longer, and starts with 0 or 1.
};

/// The same as the array API has them: only a vector may go without an axis.
Tensor cumulative_sum(const Tensor& x, std::optional<int64_t> axis = {}, CumulativeOptions options = {});
Tensor cumulative_prod(const Tensor& x, std::optional<int64_t> axis = {}, CumulativeOptions options = {});

struct DiffOptions {
  int64_t n = 1;  ///< How many times. With 0 the result is `x`, and nothing is joined to it.
  int64_t axis = -1;
  Tensor prepend = {};  ///< Joined to `x` first. A 0-d tensor stands for one slice.
  Tensor append = {};
};

/// Each element minus the one before it; for bools, whether they differ.
Tensor diff(const Tensor& x, const DiffOptions& options = {});

}  // namespace reel

#pragma GCC visibility pop
