// The functions that depend on a matrix's rank. The pseudoinverse uses the derivatives of Golub and Pereyra, which are
// finite even where those of the singular vectors are not. The products are grouped so that no intermediate square
// matrix is as large as the input's longer side.

#include <algorithm>

#include "reel/core/fail.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/linalg/matrices.h"
#include "reel/ops/reduction.h"
#include "reel/ops/slicing.h"

namespace reel {
namespace linalg {
namespace {

double longer_side(const Tensor& a) { return static_cast<double>(std::max(height(a), width(a))); }
double shorter_side(const Tensor& a) { return static_cast<double>(std::min(height(a), width(a))); }
double epsilon(const Tensor& a) { return finfo(a.dtype() == DType::f64 ? DType::f64 : DType::f32).eps; }

double relative_tolerance(std::string_view caller, const RankOptions& options, double usual) {
  const double rtol = options.rtol.value_or(usual);
  if (!(rtol >= 0)) fail("{}: rtol is {}, but must be at least 0", caller, rtol);
  return rtol;
}

// Which singular values are too large to count as 0.
Tensor significant(const Tensor& s, double rtol) { return s > rtol * slice(s, -1, Slice(0, 1)); }

Specs infer_pinv(const Call& call) {
  const TensorSpec& a = tall_input(call);
  return {call.result(batch_shape(a.shape, {a.shape[-1], a.shape[-2]}), a.dtype)};
}

Tensors pinv_by_svd(const Call& call) {
  const Tensors triplets = dispatch(prim::svd, {&call[0]}, SvdAttrs{.vectors = true});
  const Tensor &s = triplets[0], &u = triplets[1], &v = triplets[2];
  const Tensor inverses = where(significant(s, call.attrs.as<PinvAttrs>().rtol), 1 / s, 0);
  return {matmul(v * as_row(inverses), transposed(u))};
}

Tensor pinv_gradient(Vjp& v) {
  const Tensor &a = v.input(0), &x = v.output();
  const Tensor inside = matmul(x, transposed(v.grad()));
  const Tensor outside = matmul(transposed(v.grad()), matmul(x, transposed(x)));
  return matmul(transposed(x), inside - matmul(inside, matmul(x, a)) - transposed(inside)) + outside -
         matmul(a, matmul(x, outside));
}

Tensors pinv_tangent(const Jvp& j) {
  const Tensor &a = j.input(0), &x = j.output();
  const Tensor inside = matmul(x, j.tangent());
  const Tensor outside = matmul(matmul(x, transposed(x)), transposed(j.tangent()));
  const Tensor turned = transposed(inside);
  return {matmul(turned - matmul(matmul(x, a), turned) - inside - matmul(outside, a), x) + outside};
}

Tensor pseudoinverse(const Tensor& a, double rtol) {
  if (height(a) < width(a)) return transposed(pseudoinverse(transposed(a), rtol));
  return dispatch_one(prim::pinv, {&a}, PinvAttrs{rtol});
}

Specs infer_lstsq(const Call& call) {
  const TensorSpec &a = call[0].spec(), &b = call[1].spec();
  for (size_t i = 0; i < 2; ++i) require_ndim(call, i, 2, max_ndim);
  if (a.dtype != DType::f32 && a.dtype != DType::f64) fail("lstsq: {} is neither f32 nor f64", a);
  require_input(call, 1, call.result(with_size(a.shape, -1, b.shape[-1]), a.dtype));
  return {call.result(batch_shape(a.shape, {a.shape[-1], b.shape[-1]}), a.dtype)};
}

// A product with an inverse leaves a residual that grows with the condition number. One refinement takes it out.
Tensor solve_by_pinv(const Tensor& a, const Tensor& b, double rtol) {
  const Tensor inverse = pseudoinverse(a, rtol), x = matmul(inverse, b);
  return x + matmul(inverse, b - matmul(a, x));
}

// Golub and Pereyra's derivative, applied to `b`. It makes no matrix as large as the pseudoinverse but that one.
Tensors lstsq_gradients(Vjp& v) {
  const Tensor &a = v.input(0), &x = v.output();
  const Tensor inverse = pseudoinverse(a, v.attrs().as<PinvAttrs>().rtol), db = matmul(transposed(inverse), v.grad());
  if (!v.wants(0)) return {{}, db};
  const Tensor left = concat({v.input(1) - matmul(a, x), -db, matmul(transposed(inverse), x)}, -1);
  const Tensor right = concat({matmul(inverse, db), x, v.grad() - matmul(transposed(a), db)}, -1);
  return {matmul(left, transposed(right)), db};
}

}  // namespace

Tensor pinv(const Tensor& a, const RankOptions& options) {
  require_matrices("pinv", a.spec());
  const Precision precision(a.dtype());
  return precision.out(
      pseudoinverse(precision.in(a), relative_tolerance("pinv", options, epsilon(a) * longer_side(a))));
}

Tensor lstsq(const Tensor& a, const Tensor& b, const RankOptions& options) {
  require_matrices("lstsq", a.spec());
  const RightSide right("lstsq", a, b);
  const Precision precision(a, b);
  const Tensor matrices = precision.in(a), targets = precision.in(right.matrices());
  const double side = matrices.dtype() == DType::f64 ? longer_side(a) : shorter_side(a);
  const double rtol = relative_tolerance("lstsq", options, epsilon(matrices) * side);
  const Tensor all = for_each_of(matrices, targets);
  // Right sides that share a matrix share its pseudoinverse.
  const bool shares = batch_shape(all.shape()) != batch_shape(a.shape());
  return precision.out(right.as_given(shares ? solve_by_pinv(matrices, targets, rtol)
                                             : dispatch_one(prim::lstsq, {&matrices, &all}, PinvAttrs{rtol})));
}

Tensor matrix_rank(const Tensor& a, const RankOptions& options) {
  require_matrices("matrix_rank", a.spec());
  const double rtol = relative_tolerance("matrix_rank", options, epsilon(a) * longer_side(a));
  const Precision precision(a.dtype());
  const Tensor tall = precision.in(stop_gradient(height(a) < width(a) ? transposed(a) : a));
  return sum(significant(dispatch_one(prim::svd, {&tall}, SvdAttrs{.caller = Caller::matrix_rank}), rtol), -1);
}

}  // namespace linalg

constinit const Op prim::pinv{
    .name = "pinv",
    .arity = 1,
    .attributes = layout_of<linalg::PinvAttrs>(),
    .infer = linalg::infer_pinv,
    .keep = keep::everything,
    .vjp = {linalg::pinv_gradient},
    .decompose = linalg::pinv_by_svd,
    .jvp = linalg::pinv_tangent,
    .batch = batching::over_leading_axes,
};

constinit const Op prim::lstsq{
    .name = "lstsq",
    .arity = 2,
    .attributes = layout_of<linalg::PinvAttrs>(),
    .infer = linalg::infer_lstsq,
    .keep = keep::everything,
    .joint_vjp = linalg::lstsq_gradients,
    .decompose = [](const Call& call) -> Tensors {
      return {linalg::solve_by_pinv(call[0], call[1], call.attrs.as<linalg::PinvAttrs>().rtol)};
    },
};

}  // namespace reel
