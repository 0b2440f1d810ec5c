// The decompositions by reflections and rotations. They share a file, so that what they have in common compiles once.

#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <array>
#include <cmath>

#include "reel/device/cpu/linalg/lapack.h"
#include "reel/device/cpu/linalg/maps.h"

namespace reel::cpu::dense {

void qr(Input a, Output q, Output r) {
  constexpr int64_t wide = 32;
  if (a.columns >= wide || a.rows >= 128) return lapack::qr(a.data, a.rows, a.columns, q.data, q.columns, r.data);
  // Unlike the others, Eigen's QR squares the elements as they are. A power of two for each column keeps that in range,
  // and is exact.
  std::array<double, wide> scales{};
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
  if (a.rows < 80) {
    const Eigen::SelfAdjointEigenSolver<Matrix> solver(
        map(a), vectors.data ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
    if (solver.info() == Eigen::Success) {
      std::copy_n(solver.eigenvalues().data(), a.rows, values);
      if (vectors.data) map(vectors) = solver.eigenvectors();
      return true;
    }
  }
  return lapack::eigh(a.data, a.rows, values, vectors.data);
}

// Eigen's BDCSVD is of no use at any size: at a deficient rank, its vectors may not be orthogonal.
bool svd(Input a, double* values, Output u, Output v) {
  if (a.columns >= 8) return lapack::svd(a.data, a.rows, a.columns, values, u.data, u.columns, v.data);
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
