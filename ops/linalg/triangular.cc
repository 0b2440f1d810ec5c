// Triangular systems, and the Cholesky factor.

#include "reel/ops/grids.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/linalg/matrices.h"

namespace reel {
namespace linalg {
namespace {

// The triangle of `a` that the solver reads, with zeros elsewhere.
Tensor part_read(const Tensor& a, TriangularAttrs attrs) {
  const int64_t skipped = attrs.unit_diagonal ? 1 : 0;
  return attrs.upper ? triu(a, skipped) : tril(a, -skipped);
}

Tensors substitution_gradients(Vjp& v) {
  const auto attrs = v.attrs().as<TriangularAttrs>();
  const Tensor db = substitute(transposed(v.input(0)), v.grad(), {!attrs.upper, attrs.unit_diagonal});
  return {v.wants(0) ? part_read(-matmul(db, transposed(v.output())), attrs) : Tensor(), db};
}

Tensors substitution_tangent(const Jvp& j) {
  const auto attrs = j.call.attrs.as<TriangularAttrs>();
  const Tensor through_a = j.has(0) ? -matmul(part_read(j.tangent(0), attrs), j.output()) : Tensor();
  return {substitute(j.input(0), add_defined(through_a, j.tangent(1)), attrs)};
}

Tensors batch_substitution(const Batch& b) {
  const int64_t ndim = b.outputs[0].ndim();
  return {substitute(batching::aligned(b, 0, ndim), b[1], b.call.attrs.as<TriangularAttrs>())};
}

// The lower triangular `x` for which `x + xᵀ` has the lower triangle of `a`.
Tensor lower_half(const Tensor& a) { return tril(where(diagonal_mask(a), a / 2, a)); }

// `t⁻¹ xᵀ t⁻ᵀ`.
Tensor divided_on_both_sides(const Tensor& t, const Tensor& x, TriangularAttrs attrs) {
  return substitute(t, transposed(substitute(t, x, attrs)), attrs);
}

Tensors cholesky_gradient(const Call& call) {
  const Tensor upper = transposed(call[1]);
  return {symmetric_part(divided_on_both_sides(upper, lower_half(matmul(upper, call[0])), {.upper = true}))};
}

Specs infer_cholesky_gradient(const Call& call) {
  const TensorSpec result = call.result(square_input(call).shape, call[0].dtype());
  require_input(call, 1, result);
  return {result};
}

Tensors cholesky_tangent(const Jvp& j) {
  return {matmul(j.output(), lower_half(divided_on_both_sides(j.output(), symmetric_part(j.tangent()), {})))};
}

}  // namespace

Tensor substitute(const Tensor& a, const Tensor& b, TriangularAttrs attrs) {
  const Tensor right = for_each_of(a, b);
  return dispatch_one(prim::solve_triangular, {&a, &right}, attrs);
}

Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options) {
  require_square("solve_triangular", a.spec());
  const RightSide right("solve_triangular", a, b);
  const Precision precision(a, b);
  const TriangularAttrs attrs{options.upper, options.unit_diagonal, Caller::solve_triangular};
  return precision.out(right.as_given(substitute(precision.in(a), precision.in(right.matrices()), attrs)));
}

Tensor cholesky(const Tensor& a, const SymmetricOptions& options) {
  require_square("cholesky", a.spec());
  if (options.upper) return transposed(cholesky(transposed(a)));
  const Precision precision(a.dtype());
  const Tensor matrices = precision.in(a);
  return precision.out(dispatch_one(prim::cholesky, {&matrices}));
}

}  // namespace linalg

constinit const Op prim::solve_triangular{
    .name = "solve_triangular",
    .arity = 2,
    .attributes = layout_of<linalg::TriangularAttrs>(),
    .infer = [](const Call& call) { return infer_solution(call, call.attrs.as<linalg::TriangularAttrs>().caller); },
    .checks_values = true,
    .keep = {.inputs = Positions::only(0), .outputs = true},
    .joint_vjp = linalg::substitution_gradients,
    .jvp = linalg::substitution_tangent,
    .batch = linalg::batch_substitution,
};

constinit const Op prim::cholesky{
    .name = "cholesky",
    .arity = 1,
    .infer = [](const Call& call) -> Specs { return {call.result(linalg::square_input(call).shape, call[0].dtype())}; },
    .checks_values = true,
    .keep = keep::outputs,
    .vjp = {[](Vjp& v) { return dispatch_one(prim::cholesky_backward, {&v.grad(), &v.output()}); }},
    .jvp = linalg::cholesky_tangent,
    .batch = batching::over_leading_axes,
};

constinit const Op prim::cholesky_backward{
    .name = "cholesky_backward",
    .arity = 2,
    .infer = linalg::infer_cholesky_gradient,
    .decompose = linalg::cholesky_gradient,
};

}  // namespace reel
