// The scatters whose indices number classes or segments.

#include <cmath>

#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/autocasting.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/elementwise.h"
#include "reel/ops/gather.h"
#include "reel/ops/index_tensors.h"
#include "reel/ops/scalar_tensor.h"
#include "reel/ops/shapes.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

// The ids as a column that broadcasts to `x`.
Tensor column_of(std::string_view caller, const Tensor& x, const Tensor& ids, int64_t num_segments) {
  if (x.ndim() == 0 || ids.shape() != Shape{x.shape()[0]}) {
    fail("{}: the ids are {}, but must be one for each row of {}", caller, ids.spec(), x.spec());
  }
  Shape shape(x.shape().size(), 1);
  shape[0] = ids.size();
  return reshape(as_labels(caller, ids, num_segments), shape);
}

// `count` rows like those of `x`, which take no memory.
Tensor rows_of(Scalar value, const Tensor& x, int64_t count) {
  return broadcast_to(scalar_tensor(value, x.dtype(), x.device()), with_size(x.shape(), 0, count));
}

// A scatter rounds after each term, so it works in the widest dtype.
Tensor totals(const Tensor& x, const Tensor& column, int64_t count) {
  const Tensor wide = x.astype(is_floating(x.dtype()) ? DType::f64 : DType::i64);
  return scatter_add(rows_of(0, wide, count), column, wide, 0);
}

Scalar lowest(DType dtype) {
  if (is_floating(dtype)) return -HUGE_VAL;
  return dtype == DType::boolean ? 0 : iinfo(dtype).min;
}

}  // namespace

Tensor one_hot(const Tensor& labels, int64_t num_classes, DType dtype) {
  const Tensor places = expand_dims(as_labels("one_hot", labels, num_classes), -1);
  Shape shape = places.shape();
  shape[-1] = num_classes;
  const auto number = [&](int value) { return scalar_tensor(value, dtype, labels.device()); };
  return scatter(broadcast_to(number(0), shape), places, number(1), -1);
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
  return scatter_max(rows_of(lowest(x.dtype()), x, num_segments), column, x, 0);
}

}  // namespace reel
