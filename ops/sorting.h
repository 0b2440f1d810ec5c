// Sorting and searching. NaN is greater than every number, and -0 equals 0.
#pragma once

#include <tuple>
#include <vector>

#include "reel/core/tensor.h"
#include "reel/ops/axes.h"

#pragma GCC visibility push(default)

namespace reel {

struct SortOptions {
  bool descending = false;
};

/// The elements in order along `axis`; and the i64 positions that they come from. Equal elements keep their order.
Tensor sort(const Tensor& x, int64_t axis = -1, SortOptions options = {});
Tensor argsort(const Tensor& x, int64_t axis = -1, SortOptions options = {});

struct TopKOptions {
  bool largest = true;
};

struct TopKResult {
  Tensor values, indices;
  auto fields() { return std::tie(values, indices); }
};

/// The first `k` of what `sort` and `argsort` give, with the largest first, or else the smallest.
TopKResult top_k(const Tensor& x, int64_t k, int64_t axis = -1, TopKOptions options = {});

struct SearchSortedOptions {
  bool right = false;  ///< A value goes after the elements that equal it, and not before them.
};

/// The i64 position at which each value would keep the last axis of `sorted` ascending. If `sorted` has other axes,
/// `values` must have the same ones before its own last.
Tensor searchsorted(const Tensor& sorted, const Tensor& values, SearchSortedOptions options = {});

/// For each axis, the i64 coordinates of the elements that are not zero, in row-major order. Their number depends on
/// data.
std::vector<Tensor> nonzero(const Tensor& x);

/// How many elements are not zero, as i64. It takes the forms of `sum`.
Tensor count_nonzero(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

}  // namespace reel

#pragma GCC visibility pop
