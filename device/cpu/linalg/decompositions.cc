#include "reel/device/cpu/linalg/decompositions.h"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <algorithm>
#include <array>
#include <cmath>

namespace reel::cpu::dense {
namespace {

using Matrix = Eigen::MatrixXd;

Eigen::Map<const Matrix> map(Input a) { return {a.data, a.rows, a.columns}; }
Eigen::Map<Matrix> map(Output a) { return {a.data, a.rows, a.columns}; }

// Returns the adjugate of the upper triangle of `u`. It uses back substitution with every division multiplied out.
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

bool cholesky(Output a) {
  Eigen::Ref<Matrix> factor = map(a);
  factor.triangularView<Eigen::StrictlyUpper>().setZero();
  return Eigen::LLT<Eigen::Ref<Matrix>>(factor).info() == Eigen::Success;
}

double lu(Output a, int64_t* order) {
  Eigen::Ref<Matrix> both = map(a);
  const Eigen::PartialPivLU<Eigen::Ref<Matrix>> decomposition(both);
  for (int64_t row = 0; row < a.rows; ++row) order[decomposition.permutationP().indices()[row]] = row;
  return static_cast<double>(decomposition.permutationP().determinant());
}

// If P A = L U, the cofactors are det(P) Pᵀ L⁻ᵀ adj(U)ᵀ.
void cofactors(Input factors, const int64_t* order, double parity, Output result) {
  const int64_t n = factors.rows;
  Matrix rows = upper_adjugate(map(factors)).transpose();
  map(factors).transpose().triangularView<Eigen::UnitUpper>().solveInPlace(rows);
  for (int64_t row = 0; row < n; ++row) map(result).row(order[row]) = parity * rows.row(row);
}

void qr(Input a, Output q, Output r) {
  // Unlike its other decompositions, Eigen's QR squares the elements without scaling them. Scaling each column by a
  // power of two keeps the squares in range, and is exact.
  std::array<double, widest_qr> scales{};
  Matrix scaled(a.rows, a.columns);
  for (int64_t j = 0; j < a.columns; ++j) {
    const double largest = map(a).col(j).cwiseAbs().maxCoeff();
    scales[j] = largest == 0 || (largest > 0x1p-99 && largest < 0x1p99) ? 1 : std::ldexp(1.0, std::ilogb(largest));
    scaled.col(j) = map(a).col(j) / scales[j];
  }
  const Eigen::HouseholderQR<Eigen::Ref<Matrix>> decomposition(scaled);
  Matrix columns = Matrix::Identity(q.rows, q.columns);
  columns.applyOnTheLeft(decomposition.householderQ());
  map(q) = columns;
  map(r) = scaled.topRows(r.rows).triangularView<Eigen::Upper>();
  for (int64_t j = 0; j < a.columns; ++j) map(r).col(j) *= scales[j];
}

bool eigh(Input a, double* values, Output vectors) {
  const Eigen::SelfAdjointEigenSolver<Matrix> solver(
      map(a), vectors.data ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
  if (solver.info() != Eigen::Success) return false;
  std::copy_n(solver.eigenvalues().data(), a.rows, values);
  if (vectors.data) map(vectors) = solver.eigenvectors();
  return true;
}

// Eigen's BDCSVD is not used at any size: for a rank-deficient matrix, its vectors may not be orthogonal.
bool svd(Input a, double* values, Output u, Output v) {
  const unsigned left = u.columns > a.columns ? Eigen::ComputeFullU : Eigen::ComputeThinU;
  const Matrix matrix = map(a);
  // Eigen prefers these options as template arguments, which would compile the algorithm three times.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  const Eigen::JacobiSVD<Matrix> solver(matrix, u.data ? left | Eigen::ComputeThinV : 0);
#pragma GCC diagnostic pop
  if (solver.info() != Eigen::Success) return false;
  std::copy_n(solver.singularValues().data(), a.columns, values);
  if (u.data) {
    map(u) = solver.matrixU();
    map(v) = solver.matrixV();
  }
  return true;
}

}  // namespace reel::cpu::dense
