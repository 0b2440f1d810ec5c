// Products, running sums, products and extremes, and differences. In sums and products, integers and bools give i64,
// except that u64 stays u64. The derivatives use no division, so they are right at zeros, in every order.
#pragma once

#include <optional>

#include "reel/core/tensor.h"
#include "reel/ops/axes.h"

#pragma GCC visibility push(default)

namespace reel {

/// The product over `axes`, which are given as for `sum`. The product of no elements is 1.
Tensor prod(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

/// The running sum or product along `axis`. Without an axis, `x` is flattened first. Floats accumulate in f64.
Tensor cumsum(const Tensor& x, std::optional<int64_t> axis = {});
Tensor cumprod(const Tensor& x, std::optional<int64_t> axis = {});

/// The running maximum or minimum along `axis`, in the dtype of `x`. Without an axis, `x` is flattened first. From a
/// NaN on, the result is NaN. As in PyTorch, a result's gradient goes to the last of the elements that tie for it.
Tensor cummax(const Tensor& x, std::optional<int64_t> axis = {});
Tensor cummin(const Tensor& x, std::optional<int64_t> axis = {});

struct CumulativeOptions {
  bool include_initial = false;  ///< Starts the result with an extra 0 for a sum, or 1 for a product.
};

/// The array API standard's forms of cumsum and cumprod. `axis` may be left out only if `x` is a vector.
Tensor cumulative_sum(const Tensor& x, std::optional<int64_t> axis = {}, CumulativeOptions options = {});
Tensor cumulative_prod(const Tensor& x, std::optional<int64_t> axis = {}, CumulativeOptions options = {});

struct DiffOptions {
  int64_t n = 1;  ///< How many times to take differences. With 0 the result is `x`, without `prepend` and `append`.
  int64_t axis = -1;
  Tensor prepend = {};  ///< Joined to the start of `x` first. A 0-d tensor is broadcast to one slice.
  Tensor append = {};   ///< Like `prepend`, for the end of `x`.
};

/// Each element minus the element before it. For bools, whether the two differ.
Tensor diff(const Tensor& x, const DiffOptions& options = {});

}  // namespace reel

#pragma GCC visibility pop
