#include <cmath>

#include "reel/core/fail.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/grids.h"
#include "reel/ops/linalg/matrices.h"
#include "reel/ops/reduction.h"
#include "reel/ops/slicing.h"

namespace reel {
namespace linalg {
namespace {

Specs infer_qr(const Call& call) {
  const TensorSpec& a = tall_input(call);
  const int64_t m = a.shape[-2], n = a.shape[-1];
  if (n == 0) fail("qr: {} has no columns", a);
  return {call.result(batch_shape(a.shape, {m, call.attrs.as<QrAttrs>().complete ? m : n}), a.dtype),
          call.result(batch_shape(a.shape, {n, n}), a.dtype)};
}

// Which columns are linear combinations of earlier ones, up to rounding. The derivative of such a column of `q` would
// divide by a rounding error.
Tensor dependent_columns(const Tensor& q, const Tensor& r) {
  const double solver_error = 16 * std::sqrt(static_cast<double>(height(q))) * finfo(DType::f64).eps;
  return abs(diagonal(stop_gradient(r))) <= (2 * finfo(r.dtype()).eps + solver_error) * column_sizes(r);
}

Tensor qr_gradient(Vjp& v) {
  const Tensor& r = v.output(1);
  const Basis basis(v.output(0), width(r));
  Tensor dq, mixed, sizes;
  if (v.grad(1).defined()) {
    mixed = matmul(r, transposed(v.grad(1)));
    sizes = column_sizes(transposed(mixed));
  }
  if (v.grad(0).defined()) {
    dq = basis.gradient_of_first(v.grad(0));
    mixed = add_defined(mixed, -matmul(transposed(dq), basis.first()));
    sizes = add_defined(sizes, column_sizes(dq));
  }
  const Tensor total = add_defined(dq, matmul(basis.first(), tril(mixed) + triu(transposed(mixed), 1)));
  const Tensor is_used = sizes > std::sqrt(finfo(r.dtype()).eps) * max(sizes, -1, true);
  const Tensor is_unknown = logical_and(dependent_columns(basis.first(), r), is_used);
  return transposed(substitute(r, transposed(where(as_row(is_unknown), NAN, total)), {.upper = true}));
}

// `qᵀ da r⁻¹` is the sum of an antisymmetric part, which turns `q`, and an upper triangular one, which changes `r`.
Tensors qr_tangents(const Jvp& j) {
  const Tensor& r = j.output(1);
  const Basis basis(j.output(0), width(r));
  const Tensor da = where(as_row(dependent_columns(basis.first(), r)), NAN, j.tangent());
  const Tensor scaled = transposed(substitute(transposed(r), transposed(da), {}));
  const Tensor both = matmul(transposed(basis.first()), scaled);
  const Tensor upper = triu(both) + triu(transposed(both), 1);
  return {basis.tangent_of_all(scaled - matmul(basis.first(), upper)), matmul(upper, r)};
}

QrResult factor(const Tensor& a, bool complete) {
  const int64_t m = height(a), n = width(a);
  if (m == 0 || n == 0) {
    return complete || m == 0 ? QrResult{identity_like(a), a} : QrResult{a, slice(a, -2, Slice(0, 0))};
  }
  if (m < n) {
    const auto [q, r] = factor(slice(a, -1, Slice(0, m)), false);
    return {q, concat({r, matmul(transposed(q), slice(a, -1, Slice(m, {})))}, -1)};
  }
  const Tensors factors = dispatch(prim::qr, {&a}, QrAttrs{complete});
  const Tensor signs = 1 - 2 * (diagonal(factors[1]) < 0).astype(a.dtype());
  const Tensor q = factors[0] * as_row(Basis(factors[0], n).signs_of_all(signs));
  const Tensor r = factors[1] * as_column(signs) + 0;  // The sum turns each -0 into 0.
  if (width(q) == n) return {q, r};
  return {q, concat({r, repeated_zero(slice(a, -2, Slice(n, {})).spec())}, -2)};
}

}  // namespace

QrResult qr(const Tensor& a, const QrOptions& options) {
  require_matrices("qr", a.spec());
  const Precision precision(a.dtype());
  const auto [q, r] = factor(precision.in(a), options.complete);
  return {precision.out(q), precision.out(r)};
}

}  // namespace linalg

constinit const Op prim::qr{
    .name = "qr",
    .arity = 1,
    .attributes = layout_of<linalg::QrAttrs>(),
    .infer = linalg::infer_qr,
    .keep = keep::outputs,
    .vjp = {linalg::qr_gradient},
    .jvp = linalg::qr_tangents,
    .batch = batching::over_leading_axes,
};

}  // namespace reel
