// The functions that need no decomposition, and so take integers as they are.

#include <algorithm>

#include "reel/core/fail.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/linalg/matrices.h"
#include "reel/ops/manipulation.h"
#include "reel/ops/reduction.h"
#include "reel/ops/slicing.h"

namespace reel::linalg {
namespace {

// By repeated squaring.
Tensor power(const Tensor& a, uint64_t exponent) {
  if (exponent <= 1) return exponent == 1 ? a : identity_like(a);
  const Tensor even = power(matmul(a, a), exponent / 2);
  return exponent % 2 == 1 ? matmul(even, a) : even;
}

}  // namespace

Tensor matrix_power(const Tensor& a, int64_t exponent) {
  require_square("matrix_power", a.spec());
  const auto count = static_cast<uint64_t>(exponent);
  if (is_integer(a.dtype()) && exponent >= 0) return power(a, count);
  const Precision precision(a.dtype());
  const Tensor base = precision.in(a);
  return precision.out(exponent >= 0 ? power(base, count) : power(invert(base, Caller::matrix_power), -count));
}

Tensor cross(const Tensor& a, const Tensor& b, int64_t axis) {
  const TensorSpec& longer = (a.ndim() > b.ndim() ? a : b).spec();
  const int64_t from_end = resolve_axis("cross", axis, longer) - longer.ndim();
  const auto has_three = [&](const Tensor& x) { return -from_end <= x.ndim() && x.shape()[from_end] == 3; };
  if (!has_three(a) || !has_three(b) || !broadcast_shapes(a.shape(), b.shape())) {
    fail("cross: {} and {} must both have size 3 on axis {}, and broadcast", a.spec(), b.spec(), axis);
  }
  const DType dtype = promoted("cross", a.dtype(), b.dtype());
  if (dtype == DType::boolean) fail("cross: cannot multiply {} by {}: convert bools with astype", a.spec(), b.spec());
  const Tensor left = a.astype(compute_dtype(dtype)), right = b.astype(compute_dtype(dtype));
  const auto rolled = [&](const Tensor& x) { return roll(x, -1, from_end); };
  return rolled(left * rolled(right) - rolled(left) * right).astype(dtype);
}

Tensor outer(const Tensor& a, const Tensor& b) {
  if (a.ndim() != 1 || b.ndim() != 1) fail("outer: {} and {} must both be vectors; flatten them", a.spec(), b.spec());
  return as_column(a) * b;
}

Tensor diagonal(const Tensor& a, int64_t offset) {
  require_matrices("diagonal", a.spec());
  const int64_t m = height(a), n = width(a);
  offset = std::clamp(offset, -m, n);
  if (a.strides()[-2] < a.strides()[-1]) return diagonal(transposed(a), -offset);  // So that it flattens to a view.
  const int64_t first = offset >= 0 ? offset : -offset * n;
  const int64_t count = offset >= 0 ? std::min(m, n - offset) : std::min(m + offset, n);
  return slice(flatten(a, -2, -1), -1, Slice(first, first + count * (n + 1), n + 1));
}

Tensor trace(const Tensor& a, int64_t offset) {
  require_matrices("trace", a.spec());
  const Autocast exact(std::nullopt);
  return sum(diagonal(a, offset), -1);
}

}  // namespace reel::linalg
