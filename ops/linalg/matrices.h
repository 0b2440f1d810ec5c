// The checks and helpers that the linear algebra functions and their derivative rules share.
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

/// The dtypes of one call of a public function. `in` converts an argument to f32 or f64, and `out` converts a result to
/// the dtype that the user gets. Autocast is off while this object lives.
class Precision {
 public:
  explicit Precision(DType inputs) : result_(is_floating(inputs) ? inputs : default_dtype()) {}
  Precision(const Tensor& a, const Tensor& b)
      : Precision(is_floating(b.dtype()) ? promote_types(a.dtype(), b.dtype()) : a.dtype()) {}

  Tensor in(const Tensor& argument) const { return argument.astype(compute_dtype(result_)); }
  Tensor out(const Tensor& result) const { return result.astype(result_); }

 private:
  DType result_;
  Autocast exact_{std::nullopt};
};

// Checks.

void require_matrices(std::string_view caller, const TensorSpec& a);
void require_square(std::string_view caller, const TensorSpec& a);

/// For shape rules: checks that the first input is square f32 or f64 matrices, and returns its spec.
const TensorSpec& square_input(const Call& call, Caller caller = Caller::none);

/// Like square_input, for matrices with at least as many rows as columns.
const TensorSpec& tall_input(const Call& call, Caller caller = Caller::none);

/// The shape rule of a solver. The inputs are (a, b), and the result has the shape and dtype of `b`.
Specs infer_solution(const Call& call, Caller caller);

/// The right side of a system with the matrices `a`.
class RightSide {
 public:
  RightSide(std::string_view caller, const Tensor& a, const Tensor& b);

  /// `b` as matrices. A vector becomes one column.
  const Tensor& matrices() const { return matrices_; }

  /// Turns the solution back into a vector if `b` was a vector.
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

/// `b`, broadcast so that there is one for each matrix of `a`.
Tensor for_each_of(const Tensor& a, const Tensor& b);

// Small operations on matrices.

inline Tensor transposed(const Tensor& a) { return matrix_transpose(a); }
inline Tensor as_row(const Tensor& vectors) { return expand_dims(vectors, -2); }
inline Tensor as_column(const Tensor& vectors) { return expand_dims(vectors, -1); }
Tensor symmetric_part(const Tensor& a);

/// A bool identity matrix with as many rows as `a`.
Tensor diagonal_mask(const Tensor& a);

/// For each matrix of `a`, an identity matrix with as many rows.
Tensor identity_like(const Tensor& a);

/// prim::solve_triangular, on operands that broadcast.
Tensor substitute(const Tensor& a, const Tensor& b, TriangularAttrs attrs);

/// The inverse, by prim::lu_solve.
Tensor invert(const Tensor& a, Caller caller);

/// For each column, the sign that makes it follow the convention of linalg.h.
Tensor conventional_signs(const Tensor& columns);

// The gaps between eigenvalues or singular values, by which the derivatives of their vectors divide.

/// What a matrix of gaps holds at row `i` and column `j`: value `j` minus value `i`, their sum, or value `j` itself.
enum class Gap : uint8_t { difference, sum, value };

/// What a gradient rule was given, with one number for each value.
struct SpectralGradients {
  Tensor of_values;        ///< Undefined if nothing depends on the values.
  Tensor of_vectors;       ///< The `column_sizes` of the vectors' gradient.
  Tensor lone_basis = {};  ///< The vectors themselves, unless both left and right ones have a gradient.
};

/// The largest magnitude in each column, with no derivative.
Tensor column_sizes(const Tensor& a);

/// Divides `x` by the gaps. A value's pair with itself gives 0. Where a gap is lost in rounding, the result is the
/// quotient's limit if that is known, and otherwise NaN.
Tensor tangent_over_gaps(const Tensor& x, const Tensor& values, Gap gap);
Tensor gradient_over_gaps(const Tensor& x, const Tensor& values, Gap gap, const SpectralGradients& gradients);

/// Orthonormal columns in two parts. The input matrix determines the first columns, but only the span of the rest.
/// Derivatives assume that the rest rotate just enough to stay orthogonal to the first.
class Basis {
 public:
  Basis(const Tensor& columns, int64_t determined);

  const Tensor& first() const { return first_; }

  /// The gradient of the first columns, given the gradient of all columns.
  Tensor gradient_of_first(const Tensor& gradient) const;

  /// The tangent of all columns, given the tangent of the first columns.
  Tensor tangent_of_all(const Tensor& tangent) const;

  /// The signs of all columns: the given ones for the first, and the conventional ones for the rest.
  Tensor signs_of_all(const Tensor& signs) const;

 private:
  Tensor first_;
  Tensor rest_;  // Undefined if there are none.
};

}  // namespace reel::linalg
