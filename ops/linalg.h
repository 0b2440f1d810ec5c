// Linear algebra. A matrix is the last two axes of a tensor. Any axes before them are a batch, and broadcast.
//
// f16 and bf16 are computed in f32. Integers and bools give the default dtype, unless a function says otherwise.
// Autocast has no effect. A GPU throws an error about a matrix's values at the next synchronisation.
#pragma once

#include <cstdint>
#include <optional>
#include <tuple>
#include <variant>

#include "reel/core/tensor.h"
#include "reel/ops/axes.h"
#include "reel/ops/einsum.h"
#include "reel/ops/matmul.h"
#include "reel/ops/view.h"

#pragma GCC visibility push(default)

namespace reel::linalg {

// Linear systems. The right side `b` is a vector if it has one axis, and otherwise a matrix or a batch of matrices.

/// The `x` for which `matmul(a, x)` is `b`. A singular matrix is an error.
Tensor solve(const Tensor& a, const Tensor& b);

/// The inverse. A singular matrix is an error.
Tensor inv(const Tensor& a);

struct TriangularOptions {
  bool upper = false;          ///< Reads the upper triangle, not the lower.
  bool unit_diagonal = false;  ///< The diagonal counts as ones, and is not read.
};

/// `solve` for a triangular matrix.
Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options = {});

struct RankOptions {
  /// Singular values up to `rtol` times the largest count as 0. The default is the epsilon of f32 or f64 times the
  /// matrix's longer side. `lstsq` in f32 uses the shorter side instead, since more rows do not make a fit worse.
  std::optional<double> rtol = {};
};

/// The least-squares solution of `matmul(a, x) = b`, for a matrix of any shape and rank. If there are several, it is
/// the solution of the smallest norm.
Tensor lstsq(const Tensor& a, const Tensor& b, const RankOptions& options = {});

/// The Moore-Penrose pseudoinverse.
Tensor pinv(const Tensor& a, const RankOptions& options = {});

/// The rank, as i64. A matrix that holds a NaN or an infinity is an error.
Tensor matrix_rank(const Tensor& a, const RankOptions& options = {});

// Determinants.

/// The determinant. Its derivatives are right even at a singular matrix.
Tensor det(const Tensor& a);

struct SlogdetResult {
  Tensor sign;       ///< -1 or 1, or 0 for a singular matrix.
  Tensor logabsdet;  ///< -inf for a singular matrix.
  auto fields() { return std::tie(sign, logabsdet); }
};

/// The sign of the determinant, and the logarithm of its magnitude.
SlogdetResult slogdet(const Tensor& a);

// Decompositions. Where a vector's sign is arbitrary, it is chosen to make the largest element positive. More exactly,
// that element is the first whose magnitude is within 1% of the largest.

struct SymmetricOptions {
  bool upper = false;  ///< Reads the upper triangle, not the lower. The gradient is symmetric either way.
};

/// The lower triangular `l` for which `a` is `l lᵀ`. With `upper`, the result is the transpose of `l`. A matrix that is
/// not positive definite is an error.
Tensor cholesky(const Tensor& a, const SymmetricOptions& options = {});

struct QrOptions {
  bool complete = false;  ///< Makes `q` square. Otherwise `q` has as many columns as the shorter side of `a`.
};

struct QrResult {
  Tensor q;  ///< Its columns are orthonormal.
  Tensor r;  ///< Upper triangular, with no negative number on its diagonal.
  auto fields() { return std::tie(q, r); }
};

/// The QR decomposition: `a` is `matmul(q, r)`.
QrResult qr(const Tensor& a, const QrOptions& options = {});

struct EighResult {
  Tensor eigenvalues;   ///< In ascending order.
  Tensor eigenvectors;  ///< One in each column.
  auto fields() { return std::tie(eigenvalues, eigenvectors); }
};

/// The eigenvalues and eigenvectors of a symmetric matrix.
EighResult eigh(const Tensor& a, const SymmetricOptions& options = {});

/// The eigenvalues of a symmetric matrix, in ascending order.
Tensor eigvalsh(const Tensor& a, const SymmetricOptions& options = {});

struct SvdOptions {
  bool full_matrices = true;  ///< Makes `u` and `vh` square. Otherwise they have a vector per singular value.
};

struct SvdResult {
  Tensor u;   ///< The left singular vectors, as columns. The sign convention applies to these.
  Tensor s;   ///< The singular values, in descending order.
  Tensor vh;  ///< The right singular vectors, as rows.
  auto fields() { return std::tie(u, s, vh); }
};

/// The singular value decomposition.
SvdResult svd(const Tensor& a, const SvdOptions& options = {});

/// The singular values, in descending order.
Tensor svdvals(const Tensor& a);

// Norms.

struct VectorNormOptions {
  double ord = 2;  ///< Any number. INFINITY gives the largest magnitude, -INFINITY the smallest; 0 counts non-zeros.
  Axes axes = {};
  bool keepdims = false;
};

/// `sum(abs(x)^ord)^(1 / ord)`. No intermediate value overflows or underflows unless the result does. The gradient at 0
/// is 0.
Tensor vector_norm(const Tensor& x, const VectorNormOptions& options = {});

/// `frobenius` is the Euclidean norm of a matrix's elements. `nuclear` is the sum of its singular values.
enum class NamedNorm : uint8_t { frobenius, nuclear };
inline constexpr NamedNorm frobenius = NamedNorm::frobenius;
inline constexpr NamedNorm nuclear = NamedNorm::nuclear;

/// A number, `frobenius` or `nuclear`.
struct NormOrder {
  NormOrder(double number) : value(number) {}
  NormOrder(NamedNorm name) : value(name) {}

  std::variant<double, NamedNorm> value;
};

struct MatrixNormOptions {
  /// 1 gives the largest column sum of magnitudes, 2 the largest singular value, and INFINITY the largest row sum of
  /// magnitudes. -1, -2 and -INFINITY give the smallest instead.
  NormOrder ord = frobenius;
  bool keepdims = false;
};

/// The norm of each matrix.
Tensor matrix_norm(const Tensor& a, const MatrixNormOptions& options = {});

struct AnyNormOptions {
  std::optional<NormOrder> ord = {};
  Axes axes = {};
  bool keepdims = false;
};

/// NumPy's norm: a vector norm over one axis, or a matrix norm over two. Without `ord`, it is the Euclidean norm over
/// any number of axes.
Tensor norm(const Tensor& x, const AnyNormOptions& options = {});

// Products and diagonals. Integers stay integers.

using reel::matmul, reel::matrix_transpose, reel::tensordot, reel::vecdot;

/// A matrix to an integer power. A negative exponent gives a power of the inverse.
Tensor matrix_power(const Tensor& a, int64_t exponent);

/// The cross product of vectors that lie along `axis`, which has size 3. The other axes broadcast.
Tensor cross(const Tensor& a, const Tensor& b, int64_t axis = -1);

/// The outer product of two vectors.
Tensor outer(const Tensor& a, const Tensor& b);

/// The diagonal that is `offset` places above the main diagonal.
Tensor diagonal(const Tensor& a, int64_t offset = 0);

/// The sum of `diagonal(a, offset)`.
Tensor trace(const Tensor& a, int64_t offset = 0);

}  // namespace reel::linalg

#pragma GCC visibility pop
