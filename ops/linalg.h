// Linear algebra. A matrix is the last two axes of a tensor. Any axes before them are a batch, and broadcast.
// f16 and bf16 are computed in f32, integers and bools give the default dtype unless a function says otherwise, and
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

// Linear systems. The right side `b` is a vector if it has one axis, and otherwise matrices.

/// The `x` for which `matmul(a, x)` is `b`; and the inverse. A singular matrix is an error.
Tensor solve(const Tensor& a, const Tensor& b);
Tensor inv(const Tensor& a);

struct TriangularOptions {
  bool upper = false;          ///< Which triangle is read.
  bool unit_diagonal = false;  ///< The diagonal counts as ones, and is not read.
};

/// `solve` for a triangular matrix.
Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options = {});

struct RankOptions {
  /// Singular values up to `rtol` times the largest count as 0. By default it is the epsilon of f32 or f64 times the
  /// longer side. `lstsq` in f32 takes the shorter side, since more rows do not make a fit worse.
  std::optional<double> rtol = {};
};

/// The shortest of the `x` that bring `matmul(a, x)` nearest to `b`, for a matrix of any shape and rank.
Tensor lstsq(const Tensor& a, const Tensor& b, const RankOptions& options = {});

/// The Moore-Penrose pseudoinverse.
Tensor pinv(const Tensor& a, const RankOptions& options = {});

/// The rank, as i64. A matrix that holds a NaN or an infinity is an error.
Tensor matrix_rank(const Tensor& a, const RankOptions& options = {});

// Determinants.

/// Its derivatives are right at a singular matrix too.
Tensor det(const Tensor& a);

struct SlogdetResult {
  Tensor sign;       ///< -1 or 1; or 0 for a singular matrix.
  Tensor logabsdet;  ///< -inf for a singular matrix.
  auto fields() { return std::tie(sign, logabsdet); }
};

SlogdetResult slogdet(const Tensor& a);

// Decompositions. Where a vector's sign is free, its largest element is positive: to be exact, the first that comes
// within 1% of the largest in magnitude.

struct SymmetricOptions {
  bool upper = false;  ///< Which triangle is read. The gradient is symmetric all the same.
};

/// The lower triangular `l` for which `a` is `l lᵀ`; with `upper`, its transpose. A matrix that is not positive
/// definite is an error.
Tensor cholesky(const Tensor& a, const SymmetricOptions& options = {});

struct QrOptions {
  bool complete = false;  ///< `q` is square. Otherwise it has as many columns as the shorter side of `a`.
};

struct QrResult {
  Tensor q;  ///< Its columns are orthonormal.
  Tensor r;  ///< Upper triangular, with no negative number on its diagonal.
  auto fields() { return std::tie(q, r); }
};

QrResult qr(const Tensor& a, const QrOptions& options = {});

struct EighResult {
  Tensor eigenvalues;   ///< In ascending order.
  Tensor eigenvectors;  ///< The columns.
  auto fields() { return std::tie(eigenvalues, eigenvectors); }
};

/// The eigenvalues of a symmetric matrix, with and without its eigenvectors.
EighResult eigh(const Tensor& a, const SymmetricOptions& options = {});
Tensor eigvalsh(const Tensor& a, const SymmetricOptions& options = {});

struct SvdOptions {
  bool full_matrices = true;  ///< `u` and `vh` are square. Otherwise they have one vector for each singular value.
};

struct SvdResult {
  Tensor u;   ///< The left singular vectors, as columns. They decide the signs.
  Tensor s;   ///< In descending order.
  Tensor vh;  ///< The right singular vectors, as rows.
  auto fields() { return std::tie(u, s, vh); }
};

/// The singular values, with and without the singular vectors.
SvdResult svd(const Tensor& a, const SvdOptions& options = {});
Tensor svdvals(const Tensor& a);

// Norms.

struct VectorNormOptions {
  double ord = 2;  ///< Any number. INFINITY and -INFINITY give the extreme magnitudes, and 0 counts the non-zeros.
  Axes axes = {};
  bool keepdims = false;
};

/// `sum(abs(x)^ord)^(1 / ord)`, which overflows or underflows only if its result does. At 0 its gradient is 0.
Tensor vector_norm(const Tensor& x, const VectorNormOptions& options = {});

/// The Euclidean norm of a matrix's elements, and the sum of its singular values.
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
  /// 1, 2 and INFINITY give the largest column sum of magnitudes, singular value and row sum of magnitudes. Their
  /// negatives give the smallest.
  NormOrder ord = frobenius;
  bool keepdims = false;
};

Tensor matrix_norm(const Tensor& a, const MatrixNormOptions& options = {});

struct AnyNormOptions {
  std::optional<NormOrder> ord = {};
  Axes axes = {};
  bool keepdims = false;
};

/// NumPy's: a vector norm over one axis, and a matrix norm over two. With no `ord`, the Euclidean norm over any axes.
Tensor norm(const Tensor& x, const AnyNormOptions& options = {});

// Products and diagonals. Integers stay integers.

using reel::matmul, reel::matrix_transpose, reel::tensordot, reel::vecdot;

/// A negative power is one of the inverse.
Tensor matrix_power(const Tensor& a, int64_t exponent);

/// The cross product of vectors that lie along `axis`, which has size 3. The other axes broadcast.
Tensor cross(const Tensor& a, const Tensor& b, int64_t axis = -1);

/// The outer product of two vectors.
Tensor outer(const Tensor& a, const Tensor& b);

/// The diagonal that is `offset` places above the main one; and its sum.
Tensor diagonal(const Tensor& a, int64_t offset = 0);
Tensor trace(const Tensor& a, int64_t offset = 0);

}  // namespace reel::linalg

#pragma GCC visibility pop
