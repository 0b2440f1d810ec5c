// The norms. Each step keeps the reduced axes, and the public function takes them out at the end.

#include <cmath>

#include "reel/core/fail.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/linalg/matrices.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/reduction.h"

namespace reel::linalg {
namespace {

// For a positive `ord`, the largest of the magnitudes, or 0 if there are none. For a negative `ord`, the smallest.
Tensor extreme(std::string_view caller, const Tensor& magnitudes, double ord, const Shape& axes) {
  const bool has_none = std::ranges::any_of(axes, [&](int64_t axis) { return magnitudes.shape()[axis] == 0; });
  if (has_none && ord < 0) fail("{}: the order {} takes the smallest of values, but there are none", caller, ord);
  return (has_none ? sum : ord > 0 ? max : min)(magnitudes, axes, true);
}

// `x` is divided by its dominant element before it is raised to a power, so that nothing overflows. Squares of ordinary
// size skip the division, and so stay exact.
Tensor scale_for(const Tensor& x, double ord, const Shape& axes) {
  const Tensor dominant = extreme("vector_norm", abs(stop_gradient(x)), ord, axes);
  Tensor is_needed = logical_and(dominant > 0, dominant < INFINITY);
  if (ord == 2) is_needed = logical_and(is_needed, logical_or(dominant < 0x1p-20, dominant > 0x1p20));
  return where(is_needed, dominant, 1);
}

// `x` to a power, with derivatives of 0 at 0.
Tensor guarded_power(const Tensor& x, double exponent) {
  const Tensor is_zero = x == 0;
  const Tensor base = where(is_zero, 1, x);
  return where(is_zero, exponent > 0 ? 0 : INFINITY, exponent == 0.5 ? sqrt(base) : pow(base, exponent));
}

Tensor norm_of_vectors(std::string_view caller, const Tensor& x, double ord, const Shape& axes) {
  if (std::isnan(ord)) fail("{}: the order is NaN", caller);
  if (std::isinf(ord)) return extreme(caller, abs(x), ord, axes);
  if (ord == 0) return sum(sign(abs(x)), axes, true);
  if (ord == 1) return sum(abs(x), axes, true);
  if (x.size() == 0) return guarded_power(sum(x, axes, true), 1 / ord);
  const Tensor scale = scale_for(x, ord, axes);
  const Tensor powers = ord == 2 ? square(x / scale) : guarded_power(abs(x) / scale, ord);
  return guarded_power(sum(powers, axes, true), 1 / ord) * scale;
}

// The norm over the last two axes. The result lacks those axes.
Tensor norm_of_matrices(std::string_view caller, const Tensor& a, NormOrder order) {
  const double* ord = std::get_if<double>(&order.value);
  if (!ord) {
    if (std::get<NamedNorm>(order.value) == nuclear) return sum(svdvals(a), -1);
    return squeeze(norm_of_vectors(caller, a, 2, {-2, -1}), {-2, -1});
  }
  const double kind = std::abs(*ord);
  if (kind != 1 && kind != 2 && !std::isinf(kind)) {
    fail("{}: matrices have no norm of order {}; use frobenius, nuclear, or 1, 2 or INFINITY with either sign", caller,
         *ord);
  }
  return squeeze(extreme(caller, kind == 2 ? svdvals(a) : sum(abs(a), kind == 1 ? -2 : -1), *ord, {-1}), -1);
}

// The axes in the order given, counted from the start.
Shape listed(std::string_view caller, const Axes& axes, const TensorSpec& x) {
  resolve_axes(caller, axes, x);
  Shape list;
  for (int64_t i = 0; i < (axes.list() ? axes.list()->ndim() : x.ndim()); ++i) {
    list.push_back(axes.list() ? resolve_axis(caller, (*axes.list())[i], x) : i);
  }
  return list;
}

Tensor over_vectors(std::string_view caller, const Tensor& x, double ord, const Shape& axes, bool keepdims) {
  const Precision precision(x.dtype());
  const Tensor norms = norm_of_vectors(caller, precision.in(x), ord, axes);
  return precision.out(keepdims ? norms : squeeze(norms, axes));
}

Tensor over_matrices(std::string_view caller, const Tensor& x, NormOrder ord, const Shape& axes, bool keepdims) {
  Shape order, kept = x.shape();
  for (int64_t axis = 0; axis < x.ndim(); ++axis) {
    if (axis != axes[0] && axis != axes[1]) order.push_back(axis);
  }
  for (const int64_t axis : axes) {
    order.push_back(axis);
    kept[axis] = 1;
  }
  const Precision precision(x.dtype());
  const Tensor norms = precision.out(norm_of_matrices(caller, transpose(precision.in(x), order), ord));
  return keepdims ? reshape(norms, kept) : norms;
}

}  // namespace

Tensor vector_norm(const Tensor& x, const VectorNormOptions& options) {
  return over_vectors("vector_norm", x, options.ord, listed("vector_norm", options.axes, x.spec()), options.keepdims);
}

Tensor matrix_norm(const Tensor& a, const MatrixNormOptions& options) {
  require_matrices("matrix_norm", a.spec());
  return over_matrices("matrix_norm", a, options.ord, {a.ndim() - 2, a.ndim() - 1}, options.keepdims);
}

Tensor norm(const Tensor& x, const AnyNormOptions& options) {
  const Shape axes = listed("norm", options.axes, x.spec());
  if (!options.ord) return over_vectors("norm", x, 2, axes, options.keepdims);
  if (axes.size() == 2) return over_matrices("norm", x, *options.ord, axes, options.keepdims);
  if (axes.size() != 1) {
    fail("norm: with an order it takes 1 or 2 axes of {}, not {}; vector_norm takes any number", x.spec(), axes.size());
  }
  const double* ord = std::get_if<double>(&options.ord->value);
  if (!ord) fail("norm: frobenius and nuclear are norms of matrices, and take 2 axes of {}, not 1", x.spec());
  return over_vectors("norm", x, *ord, axes, options.keepdims);
}

}  // namespace reel::linalg
