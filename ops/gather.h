// Reading and writing at positions that a tensor of integers gives. A negative index counts from the end. An index out
// of range is an error, which a GPU throws at the next synchronisation.
#pragma once

#include "reel/core/default_dtype.h"
#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel {

/// Picks elements along `axis`. For axis 0, `result[i][j] = x[indices[i][j]][j]`. `indices` must have as many axes as
/// `x`. On the other axes the two broadcast, as in NumPy's take_along_axis.
Tensor gather(const Tensor& x, const Tensor& indices, int64_t axis);

/// `gather`, under NumPy's name.
Tensor take_along_axis(const Tensor& x, const Tensor& indices, int64_t axis = -1);

/// Picks whole slices along `axis`. In the result's shape, the axes of `indices` replace `axis`.
Tensor take(const Tensor& x, const Tensor& indices, int64_t axis);

/// A copy of `x` with `updates` added at `indices`. For axis 0, `updates[i][j]` is added to `[indices[i][j]][j]`.
/// `indices` and `updates` broadcast to each other on `axis`, and to the shape of `x` on the other axes.
///
/// Updates at a repeated index all count. The CPU adds them in order, and a GPU does so under set_deterministic.
Tensor scatter_add(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis);

/// Like scatter_add, but an update replaces the element. At a repeated index the last update wins, and only that update
/// gets a gradient.
Tensor scatter(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis);

/// Like scatter_add, but keeps the largest of an element and its updates, or NaN if any of them is NaN. Tied values
/// share the gradient evenly. An element of -inf counts as empty, so its updates get the whole gradient.
Tensor scatter_max(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis);

/// Adds a last axis of size `num_classes`, which is 1 at the label and 0 elsewhere. A negative label is an error.
Tensor one_hot(const Tensor& labels, int64_t num_classes, DType dtype = default_dtype());

/// Row `i` of the result reduces the rows of `x` whose id is `i`. The ids may be in any order, and a negative id is an
/// error. The result has the dtype that `sum`, `mean` or `max` would give.
///
/// A segment with no rows has a sum and a mean of 0. Its maximum is -inf, or the lowest value of an integer or bool
/// dtype.
Tensor segment_sum(const Tensor& x, const Tensor& ids, int64_t num_segments);
Tensor segment_mean(const Tensor& x, const Tensor& ids, int64_t num_segments);
Tensor segment_max(const Tensor& x, const Tensor& ids, int64_t num_segments);

}  // namespace reel

#pragma GCC visibility pop
