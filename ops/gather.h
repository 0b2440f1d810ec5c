// Reading and writing at positions that a tensor of integers gives.
// A negative index counts from the end, and one that is out of range is an error. A GPU throws it at the next
// synchronisation.
#pragma once

#include "reel/core/default_dtype.h"
#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel {

/// For axis 0, `result[i][j] = x[indices[i][j]][j]`. `indices` has as many axes as `x`, and the other axes of the
/// two broadcast, as in NumPy's take_along_axis.
Tensor gather(const Tensor& x, const Tensor& indices, int64_t axis);

/// `gather`, under NumPy's name.
Tensor take_along_axis(const Tensor& x, const Tensor& indices, int64_t axis = -1);

/// Whole slices of `x`: in the result, the axes of `indices` stand in the place of `axis`.
Tensor take(const Tensor& x, const Tensor& indices, int64_t axis);

/// For axis 0, a copy of `x` in which `updates[i][j]` is added to `[indices[i][j]][j]`. Repeated indices add up: in
/// order on the CPU, and on a GPU under set_deterministic. `indices` and `updates` broadcast to the shape of `x` on the
/// other axes, and to each other on `axis`.
Tensor scatter_add(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis);

/// The same, but an update replaces the element. Of repeated indices the last wins, and it alone gets a gradient.
Tensor scatter(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis);

/// The same, but the largest of an element and its updates stays, or a NaN. Tied ones share the gradient evenly,
/// but an element of -inf counts as empty, and leaves all of it to its updates.
Tensor scatter_max(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis);

/// `labels` with a new last axis, which is 1 at the label and 0 elsewhere. A negative label is an error.
Tensor one_hot(const Tensor& labels, int64_t num_classes, DType dtype = default_dtype());

/// Row `i` of the result reduces the rows of `x` whose id is `i`. The ids are in any order, and a negative one is an
/// error. The dtypes are those of `sum`, `mean` and `max`. With no rows, a sum and a mean are 0, and a maximum is -inf,
/// or the lowest value of an integer or bool dtype.
Tensor segment_sum(const Tensor& x, const Tensor& ids, int64_t num_segments);
Tensor segment_mean(const Tensor& x, const Tensor& ids, int64_t num_segments);
Tensor segment_max(const Tensor& x, const Tensor& ids, int64_t num_segments);

}  // namespace reel

#pragma GCC visibility pop
