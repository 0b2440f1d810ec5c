// The attributes of the primitives of linear algebra, and what their kernels share. The primitives take f32 or f64
// matrices, with any number of leading axes.
//
// One that decomposes a matrix gives NaN throughout if what it reads is not finite, or if it fails. That is an error
// instead if its attributes name a caller. The signs of vectors are left to the device: the public functions fix them.
//
// cholesky reads the lower triangle, and always refuses in its own name. cofactors is the determinant's gradient.
// lu_solve and pinv have no kernels: they are primitives for the sake of their derivatives.
#pragma once

#include <string>

#include "reel/core/error.h"
#include "reel/ops/internal/primitives.h"

namespace reel::linalg {

/// The public function in whose name a kernel refuses a matrix. Graph files hold these numbers.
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

/// Its message for the matrix at row-major position `index` among `count`.
std::string refusal(Caller caller, int64_t index, int64_t count);

/// For kernels: asks for matrices that lie by columns, one after another, as the libraries take them.
void lay_out_by_columns(TensorSpec& matrices);

/// solve_triangular: (a, b), where the leading axes of `a` broadcast to those of `b`. It refuses a 0 on the diagonal.
struct TriangularAttrs {
  Flag upper = false;
  Flag unit_diagonal = false;
  Caller caller = Caller::none;

  static constexpr auto fields() {
    return std::array{REEL_FIELD(TriangularAttrs, upper), REEL_FIELD(TriangularAttrs, unit_diagonal),
                      REEL_FIELD(TriangularAttrs, caller)};
  }
};

/// lu gives the determinant and, with no gradient: its sign; L and U in one matrix; and the i64 order of the rows.
/// Row `i` of L U is row `order[i]` of the input.
struct LuAttrs {
  Flag logarithm;  ///< Instead of the determinant, the logarithm of its magnitude.

  static constexpr auto fields() { return std::array{REEL_FIELD(LuAttrs, logarithm)}; }
};

/// lu_solve: (a, b, the factors of a, their order), with shapes as for solve_triangular. `a` only takes the gradient.
struct LuSolveAttrs {
  Flag transposed = false;
  Caller caller = Caller::none;

  static constexpr auto fields() {
    return std::array{REEL_FIELD(LuSolveAttrs, transposed), REEL_FIELD(LuSolveAttrs, caller)};
  }
};

/// qr, of matrices that are not wide, gives Q and a square R.
struct QrAttrs {
  Flag complete;

  static constexpr auto fields() { return std::array{REEL_FIELD(QrAttrs, complete)}; }
};

/// eigh, which reads the lower triangle, gives the values and then perhaps the vectors.
struct EighAttrs {
  Flag vectors;

  static constexpr auto fields() { return std::array{REEL_FIELD(EighAttrs, vectors)}; }
};

/// svd, of matrices that are not wide, gives the values and then perhaps U and V.
struct SvdAttrs {
  Flag vectors = false;
  Flag complete = false;
  Caller caller = Caller::none;

  static constexpr auto fields() {
    return std::array{REEL_FIELD(SvdAttrs, vectors), REEL_FIELD(SvdAttrs, complete), REEL_FIELD(SvdAttrs, caller)};
  }
};

/// pinv, of matrices that are not wide.
struct PinvAttrs {
  double rtol;

  static constexpr auto fields() { return std::array{REEL_FIELD(PinvAttrs, rtol)}; }
};

}  // namespace reel::linalg
