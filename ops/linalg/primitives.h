// The primitives of linear algebra. They take f32 or f64 matrices, with any number of leading axes.
//
// One that decomposes a matrix gives NaN throughout if what it reads is not finite, or if it fails. That is an error
// instead if its attributes name a caller. The signs of vectors are left to the device: the public functions fix them.
#pragma once

#include <span>
#include <string>

#include "reel/core/error.h"
#include "reel/core/op.h"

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
  int64_t upper = false;
  int64_t unit_diagonal = false;
  Caller caller = Caller::none;
};

/// lu gives the determinant and, with no gradient: its sign; L and U in one matrix; and the i64 order of the rows.
/// Row `i` of L U is row `order[i]` of the input.
struct LuAttrs {
  int64_t logarithm;  ///< Instead of the determinant, the logarithm of its magnitude.
};

/// lu_solve: (a, b, the factors of a, their order), with shapes as for solve_triangular. `a` only takes the gradient.
struct LuSolveAttrs {
  int64_t transposed = false;
  Caller caller = Caller::none;
};

/// qr, of matrices that are not wide, gives Q and a square R.
struct QrAttrs {
  int64_t complete;
};

/// eigh, which reads the lower triangle, gives the values and then perhaps the vectors.
struct EighAttrs {
  int64_t vectors;
};

/// svd, of matrices that are not wide, gives the values and then perhaps U and V.
struct SvdAttrs {
  int64_t vectors = false;
  int64_t complete = false;
  Caller caller = Caller::none;
};

/// pinv, of matrices that are not wide.
struct PinvAttrs {
  double rtol;
};

}  // namespace reel::linalg

namespace reel::prim {

/// cholesky reads the lower triangle, and always refuses in its own name. cofactors is the determinant's gradient.
/// lu_solve and pinv have no kernels: they are primitives for the sake of their derivatives.
extern const Op cholesky, solve_triangular, lu, lu_solve, cofactors, qr, eigh, svd, pinv;

/// All of them; and whether an op is one.
std::span<const Op* const> linalg();
bool is_linalg(const Op& op);

}  // namespace reel::prim
