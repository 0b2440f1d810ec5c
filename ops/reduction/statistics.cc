#include "reel/ops/statistics.h"

#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/elementwise.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/reduction.h"
#include "reel/ops/rounding.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

// A power of 2 near the largest magnitude. Dividing by it is exact, and keeps the squares in range.
Tensor unit_of(const Tensor& x, const Axes& axes) {
  const double least = finfo(x.dtype()).smallest_normal;
  const Tensor largest = (x.size() > 0 ? max : sum)(abs(stop_gradient(x)), axes, true);
  return pow(2, floor(log2(clip(largest, least, 1 / least))));
}

}  // namespace

Tensor stddev(const Tensor& x, const Axes& axes, bool keepdims, double correction) {
  resolve_axes("stddev", axes, x.spec());
  const Tensor input = autocast::widened(x);
  const DType dtype = floating(input.dtype());
  // The variance stays in f32, since f16 may lack room for it and still hold its root.
  const Tensor values = input.astype(compute_dtype(dtype)), unit = unit_of(values, axes);
  const Tensor variance = var(values / unit, axes, keepdims, correction);
  const Tensor is_zero = variance == 0;
  return (where(is_zero, 0, sqrt(where(is_zero, 1, variance))) * reshape(unit, variance.shape())).astype(dtype);
}

}  // namespace reel
