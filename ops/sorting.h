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

/// Sorts along `axis`. The sort is stable: equal elements keep their order.
Tensor sort(const Tensor& x, int64_t axis = -1, SortOptions options = {});

/// The i64 positions that the elements of `sort(x, axis, options)` come from.
Tensor argsort(const Tensor& x, int64_t axis = -1, SortOptions options = {});

struct TopKOptions {
  bool largest = true;
};

struct TopKResult {
  Tensor values, indices;
  auto fields() { return std::tie(values, indices); }
};

/// The `k` largest elements along `axis` in descending order, and their i64 positions. If `largest` is false, the `k`
/// smallest in ascending order. Ties are ordered as by `sort`.
TopKResult top_k(const Tensor& x, int64_t k, int64_t axis = -1, TopKOptions options = {});

struct SearchSortedOptions {
  bool right = false;  ///< Inserts a value after the elements that equal it, instead of before them.
};

/// For each value, the i64 position at which inserting it would keep the last axis of `sorted` ascending. If `sorted`
/// has more than one axis, `values` must have the same leading axes.
Tensor searchsorted(const Tensor& sorted, const Tensor& values, SearchSortedOptions options = {});

/// The coordinates of the non-zero elements in row-major order, as one i64 vector for each axis. Their number depends
/// on data.
std::vector<Tensor> nonzero(const Tensor& x);

/// The number of non-zero elements, as i64. The axes are given as for `sum`.
Tensor count_nonzero(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

}  // namespace reel

#pragma GCC visibility pop
