// The scatters whose indices number classes or segments.

#include <cmath>

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/gather.h"
#include "reel/ops/internal/elementwise.h"
#include "reel/ops/internal/index_tensors.h"
#include "reel/ops/internal/numbers.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

// Labels that the host cannot read are left for the scatter to check.
Tensor checked(std::string_view caller, const Tensor& labels, int64_t count) {
  return count > 0 && !is_on_host(labels) ? as_indices(caller, labels) : as_labels(caller, labels, count);
}

// Scatters `updates` into `count` places along the axis, which start as `fill`.
Tensor scatter_by_label(const Op& op, const Tensor& fill, int64_t count, const Tensor& labels, const Tensor& updates,
                        int64_t axis) {
  const Tensor start = broadcast_to(fill, with_size(updates.shape(), axis, count));
  const Tensor positions = broadcast_to(labels, updates.shape());
  return dispatch_one(op, {&start, &positions, &updates}, GatherAttrs{axis, /*labels=*/true});
}

// The ids as a column that broadcasts to `x`.
Tensor column_of(std::string_view caller, const Tensor& x, const Tensor& ids, int64_t num_segments) {
  if (x.ndim() == 0 || ids.shape() != Shape{x.shape()[0]}) {
    fail("{}: the ids are {}, but must be one for each row of {}", caller, ids.spec(), x.spec());
  }
  Shape shape(x.shape().size(), 1);
  shape[0] = ids.size();
  return reshape(checked(caller, ids, num_segments), shape);
}

// A scatter rounds after each term, so the totals have the widest dtype.
Tensor totals(const Tensor& x, const Tensor& column, int64_t count) {
  const Tensor zero = scalar_tensor(0, is_floating(x.dtype()) ? DType::f64 : DType::i64, x.device());
  return scatter_by_label(prim::scatter_add, zero, count, column, x, 0);
}

Scalar lowest(DType dtype) {
  if (is_floating(dtype)) return -HUGE_VAL;
  return dtype == DType::boolean ? 0 : iinfo(dtype).min;
}

}  // namespace

Tensor one_hot(const Tensor& labels, int64_t num_classes, DType dtype) {
  const Tensor places = expand_dims(checked("one_hot", labels, num_classes), -1);
  const auto number = [&](int value) { return scalar_tensor(value, dtype, labels.device()); };
  const Tensor ones = broadcast_to(number(1), places.shape());
  return scatter_by_label(prim::scatter, number(0), num_classes, places, ones, labels.ndim());
}

Tensor segment_sum(const Tensor& x, const Tensor& ids, int64_t num_segments) {
  const Tensor column = column_of("segment_sum", x, ids, num_segments);
  const Tensor values = autocast::widened(x), sums = totals(values, column, num_segments);
  return is_floating(x.dtype()) ? sums.astype(values.dtype()) : sums;
}

Tensor segment_mean(const Tensor& x, const Tensor& ids, int64_t num_segments) {
  const Tensor column = column_of("segment_mean", x, ids, num_segments);
  const Tensor values = autocast::widened(x.astype(floating(x.dtype())));
  const Tensor ones = broadcast_to(scalar_tensor(1, DType::i64, x.device()), column.shape());
  const Tensor sums = totals(values, column, num_segments);
  return (sums / maximum(totals(ones, column, num_segments), 1)).astype(values.dtype());
}

Tensor segment_max(const Tensor& x, const Tensor& ids, int64_t num_segments) {
  const Tensor column = column_of("segment_max", x, ids, num_segments);
  const Tensor fill = scalar_tensor(lowest(x.dtype()), x.dtype(), x.device());
  return scatter_by_label(prim::scatter_max, fill, num_segments, column, x, 0);
}

}  // namespace reel
