// Eigenvalues and singular values. If a call computed only the values, its derivative rule computes the vectors.

#include "reel/core/fail.h"
#include "reel/ops/linalg/matrices.h"
#include "reel/ops/reduction.h"
#include "reel/ops/slicing.h"

namespace reel {
namespace linalg {
namespace {

// The gradient of an output, or an undefined tensor if the call has no such output.
Tensor gradient_of(const Vjp& v, size_t output) { return output < v.output_count() ? v.grad(output) : Tensor(); }

// Multiplies each column of `vectors` by the gradient of its value. If the rule has recomputed the values, `0 * values`
// is added, so that a second derivative sees that the result depends on them.
Tensor weighted(const Tensor& vectors, const Tensor& values, const Vjp& v) {
  if (!v.grad().defined()) return {};
  return vectors * as_row(v.output_count() > 1 ? v.grad() : v.grad() + 0 * values);
}

// The gradient of orthonormal vectors, expressed in their own basis. All members are undefined if the gradient is.
struct Turns {
  Turns(const Tensor& vectors, const Tensor& gradient) {
    if (!gradient.defined()) return;
    inside = matmul(transposed(vectors), gradient);
    of_pairs = inside - transposed(inside);
    sizes = column_sizes(gradient) + column_sizes(inside);
  }

  Tensor inside;
  Tensor of_pairs;  // The gradient of the angle by which each pair turns in its plane.
  Tensor sizes;
};

// Symmetric matrices.

Specs infer_eigh(const Call& call) {
  const TensorSpec& a = square_input(call);
  Specs specs{call.result(batch_shape(a.shape, {a.shape[-1]}), a.dtype)};
  if (call.attrs.as<EighAttrs>().vectors) specs.push_back(call.result(a.shape, a.dtype));
  return specs;
}

Tensors eigenpairs(const Tensor& a) { return dispatch(prim::eigh, {&a}, EighAttrs{.vectors = true}); }

Tensor eigh_gradient(Vjp& v) {
  const Tensors pairs = v.output_count() > 1 ? Tensors{v.output(0), v.output(1)} : eigenpairs(v.input(0));
  const Tensor &values = pairs[0], &vectors = pairs[1];
  Tensor total = weighted(vectors, values, v);
  if (const Turns turns(vectors, gradient_of(v, 1)); turns.sizes.defined()) {
    const Tensor angles = gradient_over_gaps(turns.of_pairs, values, Gap::difference, {v.grad(), turns.sizes, vectors});
    total = add_defined(total, matmul(vectors, angles / 2));
  }
  return symmetric_part(matmul(total, transposed(vectors)));
}

Tensors eigh_tangents(const Jvp& j) {
  const Tensor vectors = j.outputs.size() > 1 ? j.output(1) : eigenpairs(j.input(0))[1];
  const Tensor moved = matmul(symmetric_part(j.tangent()), vectors);
  const Tensor dvalues = sum(vectors * moved, -2);
  if (j.outputs.size() == 1) return {dvalues};
  return {dvalues,
          matmul(vectors, tangent_over_gaps(matmul(transposed(vectors), moved), j.output(0), Gap::difference))};
}

// Any matrices.

Specs infer_svd(const Call& call) {
  const auto attrs = call.attrs.as<SvdAttrs>();
  const TensorSpec& a = tall_input(call, attrs.caller);
  const int64_t m = a.shape[-2], n = a.shape[-1];
  const auto each = [&](const Shape& shape) { return call.result(batch_shape(a.shape, shape), a.dtype); };
  if (!attrs.vectors) return {each({n})};
  if (attrs.complete && n == 0) fail("svd: {} has no columns", a);
  return {each({n}), each({m, attrs.complete ? m : n}), each({n, n})};
}

// The outputs of prim::svd when it computes vectors.
struct Triplets {
  explicit Triplets(const Tensors& outputs) : s(outputs[0]), left(outputs[1], width(outputs[2])), right(outputs[2]) {}
  explicit Triplets(const Tensor& a) : Triplets(dispatch(prim::svd, {&a}, SvdAttrs{.vectors = true})) {}

  Tensor s;
  Basis left;
  Tensor right;
};

Tensor svd_gradient(Vjp& v) {
  const auto [s, left, right] =
      v.output_count() > 1 ? Triplets(Tensors{v.output(0), v.output(1), v.output(2)}) : Triplets(v.input(0));
  const Tensor& u = left.first();
  const Tensor du = gradient_of(v, 1).defined() ? left.gradient_of_first(v.grad(1)) : Tensor();
  const Turns of_u(u, du), of_v(right, gradient_of(v, 2));
  const Tensor sizes = add_defined(of_u.sizes, of_v.sizes);
  Tensor total = weighted(u, s, v);
  if (du.defined() && height(u) > width(u)) {
    total = add_defined(total, gradient_over_gaps(du - matmul(u, of_u.inside), s, Gap::value, {v.grad(), of_u.sizes}));
  }
  if (sizes.defined()) {
    const Tensor together = add_defined(of_u.of_pairs, of_v.of_pairs);
    const Tensor apart = add_defined(of_u.of_pairs, of_v.of_pairs.defined() ? -of_v.of_pairs : Tensor());
    const Tensor lone_basis = !du.defined() ? right : of_v.sizes.defined() ? Tensor() : u;
    const Tensor angles = gradient_over_gaps(together, s, Gap::difference, {v.grad(), sizes, lone_basis}) +
                          gradient_over_gaps(apart, s, Gap::sum, {v.grad(), sizes});
    total = add_defined(total, matmul(u, angles / 2));
  }
  return matmul(total, transposed(right));
}

Tensors svd_tangents(const Jvp& j) {
  const auto [s, left, right] = j.outputs.size() > 1 ? Triplets(j.outputs) : Triplets(j.input(0));
  const Tensor& u = left.first();
  const Tensor moved = matmul(j.tangent(), right);
  const Tensor ds = sum(u * moved, -2);
  if (j.outputs.size() == 1) return {ds};
  const Tensor inside = matmul(transposed(u), moved);
  const Tensor together = tangent_over_gaps(symmetric_part(inside), s, Gap::difference);
  const Tensor apart = tangent_over_gaps((inside - transposed(inside)) / 2, s, Gap::sum);
  Tensor du = matmul(u, together + apart);
  if (height(u) > width(u)) du += tangent_over_gaps(moved - matmul(u, inside), s, Gap::value);
  return {ds, left.tangent_of_all(du), matmul(right, together - apart)};
}

// The values, U and V of a matrix of any shape.
Tensors decompose(const Tensor& a, bool complete) {
  if (height(a) < width(a)) {
    const Tensors flipped = decompose(transposed(a), complete);
    return {flipped[0], flipped[2], flipped[1]};
  }
  Tensors outputs = dispatch(prim::svd, {&a}, SvdAttrs{.vectors = true, .complete = complete && width(a) > 0});
  if (complete && width(a) == 0) outputs[1] = identity_like(a);
  return outputs;
}

}  // namespace

EighResult eigh(const Tensor& a, const SymmetricOptions& options) {
  require_square("eigh", a.spec());
  const Precision precision(a.dtype());
  const Tensors pairs = eigenpairs(precision.in(options.upper ? transposed(a) : a));
  return {precision.out(pairs[0]), precision.out(pairs[1] * as_row(conventional_signs(pairs[1])))};
}

Tensor eigvalsh(const Tensor& a, const SymmetricOptions& options) {
  require_square("eigvalsh", a.spec());
  const Precision precision(a.dtype());
  const Tensor matrices = precision.in(options.upper ? transposed(a) : a);
  return precision.out(dispatch_one(prim::eigh, {&matrices}, EighAttrs{.vectors = false}));
}

SvdResult svd(const Tensor& a, const SvdOptions& options) {
  require_matrices("svd", a.spec());
  const Precision precision(a.dtype());
  const Tensors outputs = decompose(precision.in(a), options.full_matrices);
  const int64_t count = outputs[0].shape()[-1];
  const Tensor signs = conventional_signs(slice(outputs[1], -1, Slice(0, count)));
  const auto with_signs = [&](const Tensor& vectors) {
    return precision.out(vectors * as_row(Basis(vectors, count).signs_of_all(signs)));
  };
  return {with_signs(outputs[1]), precision.out(outputs[0]), transposed(with_signs(outputs[2]))};
}

Tensor svdvals(const Tensor& a) {
  require_matrices("svdvals", a.spec());
  const Precision precision(a.dtype());
  const Tensor tall = precision.in(height(a) < width(a) ? transposed(a) : a);
  return precision.out(dispatch_one(prim::svd, {&tall}, SvdAttrs{}));
}

}  // namespace linalg

constinit const Op prim::eigh{
    .name = "eigh",
    .arity = 1,
    .attributes = layout_of<linalg::EighAttrs>(),
    .infer = linalg::infer_eigh,
    .keep = keep::everything,
    .vjp = {linalg::eigh_gradient},
    .jvp = linalg::eigh_tangents,
    .batch = batching::over_leading_axes,
};

constinit const Op prim::svd{
    .name = "svd",
    .arity = 1,
    .attributes = layout_of<linalg::SvdAttrs>(),
    .infer = linalg::infer_svd,
    .checks_values = true,
    .keep = keep::everything,
    .vjp = {linalg::svd_gradient},
    .jvp = linalg::svd_tangents,
    .batch = batching::over_leading_axes,
};

}  // namespace reel
