#include "reel/ops/matmul.h"

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

Shape batch_of(const Shape& shape) { return {shape.begin(), shape.end() - std::min<int64_t>(shape.ndim(), 2)}; }

// Checks the operands, and returns the leading axes of their product.
Shape check_operands(const TensorSpec& a, const TensorSpec& b) {
  if (a.ndim() == 0 || b.ndim() == 0) fail("matmul: cannot multiply {} by {}: use * for a 0-d tensor", a, b);
  require_same_dtype("matmul", a, b);
  if (a.dtype == DType::boolean) fail("matmul: cannot multiply {} by {}: convert bools with astype", a, b);
  const int64_t inner = b.shape[b.ndim() == 1 ? -1 : -2];
  if (a.shape[-1] != inner) {
    fail("matmul: cannot multiply {} by {}: the inner sizes {} and {} differ", a, b, a.shape[-1], inner);
  }
  std::optional<Shape> batch = broadcast_shapes(batch_of(a.shape), batch_of(b.shape));
  if (!batch) fail("matmul: cannot multiply {} by {}: their leading axes do not broadcast", a, b);
  return std::move(*batch);
}

// The primitive takes no vectors.
Specs infer_matmul(const Call& call) {
  Shape shape = check_operands(call[0].spec(), call[1].spec());
  shape.push_back(call[0].shape()[-2]);
  shape.push_back(call[1].shape()[-1]);
  return {call.result(std::move(shape), call[0].dtype())};
}

// `a` times `b`, stored column-major if `like` is. The gradient of a transposed weight then has the weight's layout.
Tensor product_like(const TensorSpec& like, const Tensor& a, const Tensor& b) {
  const bool by_columns = like.strides[-2] == 1 && like.strides[-1] > 1;
  return by_columns ? matrix_transpose(matmul(matrix_transpose(b), matrix_transpose(a))) : matmul(a, b);
}

// If all examples share one matrix, they become a single tall product. Outer products need no sums, and so are
// elementwise.
Tensors batch_matmul(const Batch& b) {
  const Tensor left = batching::aligned(b, 0, b.outputs[0].ndim());
  const Tensor right = batching::aligned(b, 1, b.outputs[0].ndim());
  if (left.shape()[-1] == 1) return {left * right};
  if (left.ndim() == 2) return {matrix_transpose(matmul(matrix_transpose(right), matrix_transpose(left)))};
  return {matmul(left, right)};
}

void check_matmul(const Call& call) {
  for (size_t i = 0; i < 2; ++i) require_ndim(call, i, 2, max_ndim);
}

}  // namespace

constinit const Op prim::matmul{
    .name = "matmul",
    .arity = 2,
    .check = check_matmul,
    .infer = infer_matmul,
    .keep = keep::other_inputs,
    .vjp = {[](Vjp& v) { return product_like(v.spec(0), v.grad(), matrix_transpose(v.input(1))); },
            [](Vjp& v) { return product_like(v.spec(1), matrix_transpose(v.input(0)), v.grad()); }},
    .jvp = tangents::bilinear,
    .batch = batch_matmul,
};

Tensor matmul(const Tensor& left, const Tensor& right) {
  const Tensor a = autocast::narrowed(left), b = autocast::narrowed(right);
  if (a.ndim() < 2 || b.ndim() < 2 || (a.ndim() > 2 && b.ndim() == 2)) {
    check_operands(a.spec(), b.spec());  // Before reshaping, so that an error shows the user's shapes.
    if (b.ndim() == 1) return squeeze(matmul(a, expand_dims(b, -1)), -1);
    if (a.ndim() == 1) return squeeze(matmul(expand_dims(a, 0), b), -2);
    // One tall product is faster than a batch of them, and its gradient for `b` needs no sum over the batch.
    Shape shape = a.shape();
    shape[-1] = b.shape()[-1];
    return reshape(matmul(flatten(a, 0, -2), b), shape);
  }
  return dispatch_one(prim::matmul, {&a, &b});
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (weight.ndim() != 2) fail("linear: the weight is {}, but must be [out, in]", weight.spec());
  if (x.ndim() == 0 || x.shape()[-1] != weight.shape()[1]) {
    fail("linear: the last axis of {} must have size {}, to fit the weight {}", x.spec(), weight.shape()[1],
         weight.spec());
  }
  const Tensor input = autocast::narrowed(x), matrix = autocast::narrowed(weight), addend = autocast::narrowed(bias);
  require_same_dtype("linear", input.spec(), matrix.spec());
  if (!bias.defined()) return matmul(input, transpose(matrix));
  require_shape("linear", "bias", bias.spec(), {weight.shape()[0]});
  require_same_dtype("linear", input.spec(), addend.spec());
  if (x.ndim() <= 2) return matmul(input, transpose(matrix)) + addend;
  // A graph fuses the addition into the product only if no reshape lies between the two.
  Shape shape = x.shape();
  shape[-1] = weight.shape()[0];
  return reshape(matmul(flatten(input, 0, -2), transpose(matrix)) + addend, shape);
}

}  // namespace reel
