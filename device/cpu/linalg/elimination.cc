// Gaussian elimination and substitution.

#include <Eigen/Cholesky>
#include <Eigen/LU>
#include <algorithm>
#include <cmath>
#include <vector>

#include "reel/device/cpu/linalg/lapack.h"
#include "reel/device/cpu/linalg/maps.h"

namespace reel::cpu::dense {
namespace {

// The adjugate of the upper triangle of `u`, by substitution with every division multiplied out.
Matrix upper_adjugate(const Matrix& u) {
  const int64_t n = u.rows();
  Matrix adjugate = Matrix::Zero(n, n);
  double before = 1, after = 1;  // Products of the diagonal.
  for (int64_t j = 0; j < n; ++j) {
    for (int64_t k = 0; k < j; ++k) {
      adjugate.col(j).head(k + 1) = adjugate.col(j).head(k + 1) * u(k, k) - adjugate.col(k).head(k + 1) * u(k, j);
    }
    adjugate(j, j) = before;
    before *= u(j, j);
  }
  for (int64_t j = n - 1; j >= 0; --j) {
    adjugate.col(j).head(j + 1) *= after;
    after *= u(j, j);
  }
  return adjugate;
}

}  // namespace

void solve_triangular(Input a, bool upper, bool unit_diagonal, Output b) {
  if (a.rows >= 48) return lapack::solve_triangular(a.data, a.rows, upper, unit_diagonal, b.data, b.columns);
  const auto matrix = map(a);
  auto x = map(b);
  if (upper) {
    unit_diagonal ? matrix.triangularView<Eigen::UnitUpper>().solveInPlace(x)
                  : matrix.triangularView<Eigen::Upper>().solveInPlace(x);
  } else {
    unit_diagonal ? matrix.triangularView<Eigen::UnitLower>().solveInPlace(x)
                  : matrix.triangularView<Eigen::Lower>().solveInPlace(x);
  }
}

bool cholesky(Input a, Output lower) {
  Eigen::Ref<Matrix> factor = map(lower);
  factor = map(a).triangularView<Eigen::Lower>();
  const bool succeeded = a.rows >= 32 ? lapack::cholesky(lower.data, a.rows)
                                      : Eigen::LLT<Eigen::Ref<Matrix>>(factor).info() == Eigen::Success;
  // An overflow on the way gives NaN, which both take for positive.
  return succeeded && !factor.diagonal().hasNaN();
}

double lu(Input a, Output factors, int64_t* order) {
  Eigen::Ref<Matrix> both = map(factors);
  if (a.rows >= 56) {
    both = map(a);
    const double parity = lapack::lu(factors.data, a.rows, order);
    // OpenBLAS multiplies by a pivot's reciprocal, so it cannot eliminate with a subnormal one.
    const auto is_subnormal = [](double pivot) { return std::fpclassify(pivot) == FP_SUBNORMAL; };
    if (std::ranges::none_of(both.diagonal(), is_subnormal)) return parity;
  }
  both = map(a);
  const Eigen::PartialPivLU<Eigen::Ref<Matrix>> decomposition(both);
  for (int64_t row = 0; row < a.rows; ++row) order[decomposition.permutationP().indices()[row]] = row;
  return static_cast<double>(decomposition.permutationP().determinant());
}

// If P A = L U, they are det(P) Pᵀ L⁻ᵀ adj(U)ᵀ.
void cofactors(Input a, Output result) {
  const int64_t n = a.rows;
  Matrix factors(n, n);
  std::vector<int64_t> order(n);
  const double parity = lu(a, {factors.data(), n, n}, order.data());
  Matrix rows = upper_adjugate(factors).transpose();
  const Matrix flipped = factors.transpose();
  solve_triangular({flipped.data(), n, n}, true, true, {rows.data(), n, n});
  for (int64_t row = 0; row < n; ++row) map(result).row(order[row]) = parity * rows.row(row);
}

}  // namespace reel::cpu::dense
