// The checks and the small steps that the functions and the rules of linear algebra are written in.
#pragma once

#include <string_view>

#include "reel/core/autocast.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/linalg.h"
#include "reel/ops/linalg/attributes.h"
#include "reel/ops/matmul.h"
#include "reel/ops/view.h"

namespace reel::linalg {

/// The dtypes of one call of a public function. While it lives, Autocast is off.
class Precision {
 public:
  explicit Precision(DType inputs) : result_(is_floating(inputs) ? inputs : default_dtype()) {}
  Precision(const Tensor& a, const Tensor& b) : Precision(promote_types(a.dtype(), b.dtype())) {}

  Tensor in(const Tensor& argument) const { return argument.astype(compute_dtype(result_)); }
  Tensor out(const Tensor& result) const { return result.astype(result_); }

 private:
  DType result_;
  Autocast exact_{std::nullopt};
};

// Checks.

void require_matrices(std::string_view caller, const TensorSpec& a);
void require_square(std::string_view caller, const TensorSpec& a);

/// For shape rules: the first input is f32 or f64 matrices, which are square; and which are not wide.
const TensorSpec& square_input(const Call& call, Caller caller = Caller::none);
const TensorSpec& tall_input(const Call& call, Caller caller = Caller::none);

/// The shape rule of a solver: (a, b) gives what is like `b`.
Specs infer_solution(const Call& call, Caller caller);

/// The right side of a system with the matrices `a`.
class RightSide {
 public:
  RightSide(std::string_view caller, const Tensor& a, const Tensor& b);

  /// `b` as matrices; and their solution as `b` was given.
  const Tensor& matrices() const { return matrices_; }
  Tensor as_given(const Tensor& solution) const { return is_vector_ ? squeeze(solution, -1) : solution; }

 private:
  bool is_vector_;
  Tensor matrices_;
};

// Shapes.

inline int64_t height(const Tensor& a) { return a.shape()[-2]; }
inline int64_t width(const Tensor& a) { return a.shape()[-1]; }

/// The leading axes of `matrices`, and then `last`.
Shape batch_shape(const Shape& matrices, const Shape& last = {});

/// `b` broadcast to the leading axes of both.
Tensor for_each_of(const Tensor& a, const Tensor& b);

// Steps.

inline Tensor transposed(const Tensor& a) { return matrix_transpose(a); }
inline Tensor as_row(const Tensor& vectors) { return expand_dims(vectors, -2); }
inline Tensor as_column(const Tensor& vectors) { return expand_dims(vectors, -1); }
Tensor symmetric_part(const Tensor& a);

/// The mask of the diagonal of a square matrix that is as high as `a`.
Tensor diagonal_mask(const Tensor& a);

/// For each matrix of `a`, an identity matrix that is as high.
Tensor identity_like(const Tensor& a);

/// prim::solve_triangular, on operands that broadcast.
Tensor substitute(const Tensor& a, const Tensor& b, TriangularAttrs attrs);

/// The inverse, by prim::lu_solve.
Tensor invert(const Tensor& a, Caller caller);

/// For each column, the sign that makes it follow the convention of linalg.h.
Tensor conventional_signs(const Tensor& columns);

// The gaps between eigenvalues or singular values, by which the derivatives of their vectors divide.

/// At row `i` and column `j`: value `j` less value `i`; their sum; or value `j` itself.
enum class Gap : uint8_t { difference, sum, value };

/// What a gradient rule was given, with one number for each value.
struct SpectralGradients {
  Tensor of_values;        ///< Undefined if nothing depends on the values.
  Tensor of_vectors;       ///< Only the `column_sizes`.
  Tensor lone_basis = {};  ///< The vectors themselves, unless both left and right ones have a gradient.
};

/// The largest magnitude in each column, with no derivative.
Tensor column_sizes(const Tensor& a);

/// `x` over the gaps, with 0 for a value's pair with itself. Where a gap is lost in rounding, it is the limit or NaN.
Tensor tangent_over_gaps(const Tensor& x, const Tensor& values, Gap gap);
Tensor gradient_over_gaps(const Tensor& x, const Tensor& values, Gap gap, const SpectralGradients& gradients);

/// Orthonormal columns: the first ones, which a matrix determines, and the rest, of which it determines only the span.
/// Derivatives take the rest to turn no more than they must to stay orthogonal to the first.
class Basis {
 public:
  Basis(const Tensor& columns, int64_t determined);

  const Tensor& first() const { return first_; }

  /// The gradient of the first columns from that of all; and the tangent of all from that of the first.
  Tensor gradient_of_first(const Tensor& gradient) const;
  Tensor tangent_of_all(const Tensor& tangent) const;

  /// The signs of all columns: the given ones for the first, and the conventional ones for the rest.
  Tensor signs_of_all(const Tensor& signs) const;

 private:
  Tensor first_;
  Tensor rest_;  // Undefined if there are none.
};

}  // namespace reel::linalg
