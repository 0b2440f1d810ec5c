#include "reel/ops/linalg/matrices.h"

#include "reel/core/fail.h"
#include "reel/ops/creation.h"
#include "reel/ops/gather.h"
#include "reel/ops/grids.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/reduction.h"
#include "reel/ops/slicing.h"

namespace reel::linalg {

void require_matrices(std::string_view caller, const TensorSpec& a) {
  if (a.ndim() < 2) fail("{}: {} is not a matrix: it must have at least 2 axes", caller, a);
}

void require_square(std::string_view caller, const TensorSpec& a) {
  require_matrices(caller, a);
  if (a.shape[-2] != a.shape[-1]) fail("{}: {} is not square: its last two sizes must be equal", caller, a);
}

const TensorSpec& square_input(const Call& call, Caller caller) {
  require_square(call.op.name, call[0].spec());
  return tall_input(call, caller);
}

const TensorSpec& tall_input(const Call& call, Caller caller) {
  const TensorSpec& a = call[0].spec();
  require_matrices(call.op.name, a);
  if (a.dtype != DType::f32 && a.dtype != DType::f64) fail("{}: {} is neither f32 nor f64", call.op.name, a);
  if (a.shape[-2] < a.shape[-1]) fail("{}: {} has more columns than rows", call.op.name, a);
  if (caller < Caller::none || caller > Caller::matrix_rank) {
    fail("{}: the attribute caller is {}, which names no function", call.op.name, static_cast<int64_t>(caller));
  }
  return a;
}

Specs infer_solution(const Call& call, Caller caller) {
  const TensorSpec &a = square_input(call, caller), &b = call[1].spec();
  require_matrices(call.op.name, b);
  require_same_dtype(call.op.name, a, b);
  if (b.shape[-2] != a.shape[-2] || !broadcasts_to(batch_shape(a.shape), batch_shape(b.shape))) {
    fail("{}: the right side {} does not fit {}", call.op.name, b, a);
  }
  return {call.result(b.shape, b.dtype)};
}

RightSide::RightSide(std::string_view caller, const Tensor& a, const Tensor& b)
    : is_vector_(b.ndim() == 1), matrices_(is_vector_ ? as_column(b) : b) {
  if (b.ndim() == 0 || height(matrices_) != height(a)) {
    fail("{}: for {}, the right side must be [{}] or [..., {}, k], but is {}", caller, a.spec(), height(a), height(a),
         b.spec());
  }
  if (!broadcast_shapes(batch_shape(a.shape()), batch_shape(matrices_.shape()))) {
    fail("{}: the leading axes of {} and {} do not broadcast", caller, a.spec(), b.spec());
  }
  if (a.device() != b.device()) {
    fail("{}: the inputs are on {} and {}; move one with .to()", caller, a.device(), b.device());
  }
}

Shape batch_shape(const Shape& matrices, const Shape& last) {
  return followed_by({matrices.begin(), matrices.end() - 2}, last);
}

Tensor for_each_of(const Tensor& a, const Tensor& b) {
  // Shapes that do not broadcast are left to the shape rule.
  return broadcast_to(b, broadcast_shapes(batch_shape(a.shape(), {1, 1}), b.shape()).value_or(b.shape()));
}

Tensor symmetric_part(const Tensor& a) { return (a + transposed(a)) / 2; }

Tensor diagonal_mask(const Tensor& a) { return eye(height(a), DType::boolean, a.device()); }

Tensor identity_like(const Tensor& a) { return for_each_of(a, eye(height(a), a.dtype(), a.device())); }

// The margin of 1% keeps rounding from choosing between elements of equal magnitude, as in (1, -1).
Tensor conventional_signs(const Tensor& columns) {
  if (columns.size() == 0) return ones({width(columns)}, columns.dtype(), columns.device());
  const Tensor fixed = stop_gradient(columns);
  const Tensor magnitudes = abs(fixed);
  const Tensor leader = argmax(minimum(magnitudes, 0.99 * max(magnitudes, -2, true)), -2, true);
  return sign(squeeze(gather(fixed, leader, -2), -2));
}

Basis::Basis(const Tensor& columns, int64_t determined) : first_(columns) {
  if (width(columns) == determined) return;
  first_ = slice(columns, -1, Slice(0, determined));
  rest_ = slice(columns, -1, Slice(determined, {}));
}

Tensor Basis::gradient_of_first(const Tensor& gradient) const {
  if (!rest_.defined()) return gradient;
  const Basis parts(gradient, width(first_));
  return parts.first_ - matmul(rest_, matmul(transposed(parts.rest_), first_));
}

Tensor Basis::tangent_of_all(const Tensor& tangent) const {
  return rest_.defined() ? concat({tangent, -matmul(first_, matmul(transposed(tangent), rest_))}, -1) : tangent;
}

Tensor Basis::signs_of_all(const Tensor& signs) const {
  if (!rest_.defined()) return signs;
  const auto spread = [&](const Tensor& x) { return broadcast_to(x, batch_shape(rest_.shape(), {x.shape()[-1]})); };
  return concat({spread(signs), spread(conventional_signs(rest_))}, -1);
}

}  // namespace reel::linalg
