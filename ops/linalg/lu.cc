// Solutions, inverses and determinants, which all come from the LU factors. The factors themselves carry no gradient,
// and the derivatives of every order reuse them.

#include "reel/core/fail.h"
#include "reel/ops/creation.h"
#include "reel/ops/gather.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/linalg/matrices.h"
#include "reel/ops/reduction.h"

namespace reel {
namespace linalg {
namespace {

// Solving.

struct Factored {
  Tensor a, factors, order;

  Tensor solve(const Tensor& b, LuSolveAttrs attrs) const {
    const Tensor right = for_each_of(a, b);
    return dispatch_one(prim::lu_solve, {&a, &right, &factors, &order}, attrs);
  }
};

Tensor solve_by_lu(const Tensor& a, const Tensor& b, Caller caller) {
  if (height(a) == 0) return for_each_of(a, b);
  const Tensor fixed = stop_gradient(a);
  const Tensors lu = dispatch(prim::lu, {&fixed}, LuAttrs{.logarithm = false});
  return Factored{a, lu[2], lu[3]}.solve(b, {.caller = caller});
}

Specs infer_lu_solve(const Call& call) {
  Specs specs = infer_solution(call, call.attrs.as<LuSolveAttrs>().caller);
  require_same_dtype("lu_solve", call[0].spec(), call[2].spec());
  require_shape("lu_solve", "matrix of factors", call[2].spec(), call[0].shape());
  require_shape("lu_solve", "order", call[3].spec(), batch_shape(call[0].shape(), {height(call[0])}));
  if (call[3].dtype() != DType::i64) fail("lu_solve: the order is {}, not i64", call[3].spec());
  return specs;
}

Tensors solve_by_substitution(const Call& call) {
  const auto [is_transposed, caller] = call.attrs.as<LuSolveAttrs>();
  const Tensor &b = call[1], &factors = call[2];
  const Tensor rows = broadcast_to(as_column(call[3]), b.shape());
  if (!is_transposed) {
    const Tensor y = substitute(factors, gather(b, rows, -2), {.unit_diagonal = true});
    return {substitute(factors, y, {.upper = true, .caller = caller})};
  }
  const Tensor y = substitute(transposed(factors), b, {.caller = caller});
  const Tensor x = substitute(transposed(factors), y, {.upper = true, .unit_diagonal = true});
  return {scatter_add(repeated_zero(b.spec()), rows, x, -2)};
}

Tensors solution_gradients(Vjp& v) {
  const bool is_transposed = v.attrs().as<LuSolveAttrs>().transposed;
  const Tensor db = Factored{v.input(0), v.input(2), v.input(3)}.solve(v.grad(), {!is_transposed});
  if (!v.wants(0)) return {{}, db, {}, {}};
  const Tensor da = -matmul(db, transposed(v.output()));
  return {is_transposed ? transposed(da) : da, db, {}, {}};
}

Tensors solution_tangent(const Jvp& j) {
  const auto attrs = j.call.attrs.as<LuSolveAttrs>();
  Tensor change = j.tangent(1);
  if (j.has(0))
    change = add_defined(change, -matmul(attrs.transposed ? transposed(j.tangent()) : j.tangent(), j.output()));
  return {change.defined() ? Factored{j.input(0), j.input(2), j.input(3)}.solve(change, attrs) : Tensor()};
}

Tensors batch_lu_solve(const Batch& b) {
  const int64_t ndim = b.outputs[0].ndim();
  const Factored factored{batching::aligned(b, 0, ndim), batching::aligned(b, 2, ndim),
                          batching::aligned(b, 3, ndim - 1)};
  return {factored.solve(b[1], b.call.attrs.as<LuSolveAttrs>())};
}

// Determinants.

Specs infer_lu(const Call& call) {
  const TensorSpec& a = square_input(call);
  if (a.shape[-1] == 0) fail("lu: {} has no rows", a);
  const TensorSpec number = call.result(batch_shape(a.shape), a.dtype);
  return {number, number, call.result(a.shape, a.dtype), call.result(batch_shape(a.shape, {a.shape[-1]}), DType::i64)};
}

// The gradient of the first output of prim::lu.
Tensor slope(const Factored& factored, const Attrs& attrs) {
  if (attrs.as<LuAttrs>().logarithm) return factored.solve(identity_like(factored.a), {.transposed = true});
  return dispatch_one(prim::cofactors, {&factored.a});
}

Tensor determinant_gradient(Vjp& v) {
  if (!v.grad().defined()) return {};
  return as_column(as_column(v.grad())) * slope({v.input(0), v.output(2), v.output(3)}, v.attrs());
}

Tensors determinant_tangent(const Jvp& j) {
  return {sum(j.tangent() * slope({j.input(0), j.output(2), j.output(3)}, j.call.attrs), {-2, -1}), {}, {}, {}};
}

// The determinant's Hessian times `direction`. A cofactor is linear in each column except its own. So its change is a
// sum over copies of `a` that each have one column from `direction`. This uses no division, and so holds at every rank.
Tensor change_of_cofactors(const Tensor& a, const Tensor& direction) {
  const Tensor is_replaced = as_row(diagonal_mask(a));
  const Tensor variants = where(is_replaced, expand_dims(direction, -3), expand_dims(a, -3));
  return sum(where(is_replaced, 0, dispatch_one(prim::cofactors, {&variants})), -3);
}

// The determinant or its logarithm, and its sign.
std::pair<Tensor, Tensor> determinant(std::string_view caller, const Tensor& a, LuAttrs attrs) {
  require_square(caller, a.spec());
  const Precision precision(a.dtype());
  const Tensor matrices = precision.in(a);
  if (height(a) == 0) {
    const Tensor zero = precision.out(sum(matrices, {-2, -1}));
    return {attrs.logarithm ? zero : zero + 1, ones_like(zero)};
  }
  const Tensors lu = dispatch(prim::lu, {&matrices}, attrs);
  return {precision.out(lu[0]), precision.out(lu[1])};
}

}  // namespace

Tensor invert(const Tensor& a, Caller caller) { return solve_by_lu(a, identity_like(a), caller); }

Tensor solve(const Tensor& a, const Tensor& b) {
  require_square("solve", a.spec());
  const RightSide right("solve", a, b);
  const Precision precision(a, b);
  return precision.out(right.as_given(solve_by_lu(precision.in(a), precision.in(right.matrices()), Caller::solve)));
}

Tensor inv(const Tensor& a) {
  require_square("inv", a.spec());
  const Precision precision(a.dtype());
  return precision.out(invert(precision.in(a), Caller::inv));
}

Tensor det(const Tensor& a) { return determinant("det", a, {.logarithm = false}).first; }

SlogdetResult slogdet(const Tensor& a) {
  const auto [logarithm, signs] = determinant("slogdet", a, {.logarithm = true});
  return {signs, logarithm};
}

}  // namespace linalg

constinit const Op prim::lu{
    .name = "lu",
    .arity = 1,
    .attributes = layout_of<linalg::LuAttrs>(),
    .infer = linalg::infer_lu,
    .auxiliary_outputs = 3,
    .keep = {.inputs = Positions::all(), .auxiliary_outputs = true},
    .vjp = {linalg::determinant_gradient},
    .jvp = linalg::determinant_tangent,
    .batch = batching::over_leading_axes,
};

constinit const Op prim::lu_solve{
    .name = "lu_solve",
    .arity = 4,
    .attributes = layout_of<linalg::LuSolveAttrs>(),
    .infer = linalg::infer_lu_solve,
    .checks_values = true,
    .keep = {.inputs = Positions::all().without(Positions::only(1)), .outputs = true},
    .joint_vjp = linalg::solution_gradients,
    .decompose = linalg::solve_by_substitution,
    .jvp = linalg::solution_tangent,
    .batch = linalg::batch_lu_solve,
};

constinit const Op prim::cofactors{
    .name = "cofactors",
    .arity = 1,
    .infer = [](const Call& call) -> Specs { return {call.result(linalg::square_input(call).shape, call[0].dtype())}; },
    .keep = keep::inputs,
    .vjp = {[](Vjp& v) { return linalg::change_of_cofactors(v.input(0), v.grad()); }},
    .jvp = [](const Jvp& j) -> Tensors { return {linalg::change_of_cofactors(j.input(0), j.tangent())}; },
    .batch = batching::over_leading_axes,
};

}  // namespace reel
