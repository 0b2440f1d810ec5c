// The attributes of the linear algebra primitives, and what their kernels share. The primitives take f32 or f64
// matrices, with any number of leading axes.
//
// A decomposition returns all NaN if the elements that it reads are not finite, or if it fails. If its attributes name
// a Caller, it throws instead. Each device may choose the signs of vectors, since the public functions normalise them.
//
// cholesky reads the lower triangle, and always throws in its own name. cholesky_backward takes (gradient, factor), and
// returns a symmetric gradient. cofactors is the gradient of the determinant. pinv has no kernel. It is a primitive
// only so that it can have its own derivative rules.
#pragma once

#include <string>

#include "reel/core/error.h"
#include "reel/ops/internal/primitives.h"

namespace reel::linalg {

/// The public function that a kernel names in its error about a matrix. Graph files store these numbers.
enum class Caller : int64_t {  // NOLINT(performance-enum-size): a field of attributes is 64 bits wide.
  none,
  cholesky,
  solve,
  solve_triangular,
  inv,
  matrix_power,
  matrix_rank,
};

/// What a kernel throws when it refuses a matrix for its values.
class BadMatrix : public Error {
 public:
  using Error::Error;
};

/// The message of a BadMatrix, for the matrix at row-major position `index` in a batch of `count`.
std::string refusal(Caller caller, int64_t index, int64_t count);

/// For kernels: sets the strides to column-major matrices, one after another, which is the layout that the libraries
/// take.
void lay_out_by_columns(TensorSpec& matrices);

/// solve_triangular takes (a, b). The leading axes of `a` broadcast to those of `b`. A 0 on the diagonal is an error.
struct TriangularAttrs {
  Flag upper = false;
  Flag unit_diagonal = false;
  Caller caller = Caller::none;

  static constexpr auto fields() {
    return std::array{REEL_FIELD(TriangularAttrs, upper), REEL_FIELD(TriangularAttrs, unit_diagonal),
                      REEL_FIELD(TriangularAttrs, caller)};
  }
};

/// lu returns the determinant, its sign, L and U packed in one matrix, and the i64 order of the rows. Only the
/// determinant has a gradient. Row `i` of L U is row `order[i]` of the input.
struct LuAttrs {
  Flag logarithm;  ///< Returns the logarithm of the determinant's magnitude in place of the determinant.

  static constexpr auto fields() { return std::array{REEL_FIELD(LuAttrs, logarithm)}; }
};

/// lu_solve takes (a, b, the LU factors of a, their row order), with shapes as for solve_triangular. `a` is not read.
/// It is an input only so that it can receive a gradient.
struct LuSolveAttrs {
  Flag transposed = false;
  Caller caller = Caller::none;

  static constexpr auto fields() {
    return std::array{REEL_FIELD(LuSolveAttrs, transposed), REEL_FIELD(LuSolveAttrs, caller)};
  }
};

/// qr takes matrices with at least as many rows as columns, and returns Q and a square R.
struct QrAttrs {
  Flag complete;

  static constexpr auto fields() { return std::array{REEL_FIELD(QrAttrs, complete)}; }
};

/// eigh reads the lower triangle. It returns the eigenvalues and, if `vectors` is set, the eigenvectors.
struct EighAttrs {
  Flag vectors;

  static constexpr auto fields() { return std::array{REEL_FIELD(EighAttrs, vectors)}; }
};

/// svd takes matrices with at least as many rows as columns. It returns the singular values and, if `vectors` is set, U
/// and V.
struct SvdAttrs {
  Flag vectors = false;
  Flag complete = false;
  Caller caller = Caller::none;

  static constexpr auto fields() {
    return std::array{REEL_FIELD(SvdAttrs, vectors), REEL_FIELD(SvdAttrs, complete), REEL_FIELD(SvdAttrs, caller)};
  }
};

/// pinv takes matrices with at least as many rows as columns. lstsq takes (a, b) of any sizes, with the same leading
/// axes.
struct PinvAttrs {
  double rtol;

  static constexpr auto fields() { return std::array{REEL_FIELD(PinvAttrs, rtol)}; }
};

}  // namespace reel::linalg
