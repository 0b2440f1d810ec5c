#include "reel/core/fail.h"
#include "reel/ops/grids.h"
#include "reel/ops/linalg/matrices.h"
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

Tensor qr_gradient(Vjp& v) {
  const Tensor& r = v.output(1);
  const Basis basis(v.output(0), width(r));
  const Tensor dq = v.grad(0).defined() ? basis.gradient_of_first(v.grad(0)) : Tensor();
  const Tensor mixed = add_defined(v.grad(1).defined() ? matmul(r, transposed(v.grad(1))) : Tensor(),
                                   dq.defined() ? -matmul(transposed(dq), basis.first()) : Tensor());
  const Tensor total = add_defined(dq, matmul(basis.first(), tril(mixed) + triu(transposed(mixed), 1)));
  return transposed(substitute(r, transposed(total), {.upper = true}));
}

// `qᵀ da r⁻¹` is the sum of an antisymmetric part, which turns `q`, and an upper triangular one, which changes `r`.
Tensors qr_tangents(const Jvp& j) {
  const Tensor& r = j.output(1);
  const Basis basis(j.output(0), width(r));
  const Tensor scaled = transposed(substitute(transposed(r), transposed(j.tangent()), {}));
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
    .infer = linalg::infer_qr,
    .keep = keep::outputs,
    .vjp = {linalg::qr_gradient},
    .jvp = linalg::qr_tangents,
    .batch = batching::over_leading_axes,
};

}  // namespace reel
