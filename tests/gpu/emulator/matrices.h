// What the stand-ins for cuSOLVER and cuBLAS share: matrices in a GPU's memory, and the plainest eliminations.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "tests/gpu/emulator/emulator.h"

namespace emulator {

/// A column-major matrix, at an address that the host can reach.
template <class T>
struct Matrix {
  T& operator()(int64_t row, int64_t column) const { return data[column * leading + row]; }

  T* data;
  int64_t rows, columns, leading;
};

template <class T>
Matrix<T> matrix_at(const T* address, int64_t rows, int64_t columns, int64_t leading) {
  if (rows < 1 || columns < 1 || leading < rows) misuse("a matrix has a bad size or leading dimension");
  return {host_address<T>(address, (columns - 1) * leading + rows), rows, columns, leading};
}

/// The matrices of a batched routine. A kernel writes their addresses, so those are known only when the routine runs,
/// and are host addresses.
template <class T>
struct Listed {
  Listed(const T* const* list, int count, int64_t rows, int64_t columns, int64_t leading)
      : addresses(host_address<T*>(static_cast<const void*>(list), count)), shape{nullptr, rows, columns, leading} {
    if (count < 1 || rows < 1 || columns < 1 || leading < rows) misuse("a batch has a bad size or leading dimension");
  }
  Matrix<T> operator[](int i) const { return {addresses[i], shape.rows, shape.columns, shape.leading}; }

  T** addresses;
  Matrix<T> shape;
};

template <class T>
void require_finite(const Matrix<T>& a, bool lower_only = false) {
  for (int64_t j = 0; j < a.columns; ++j) {
    for (int64_t i = lower_only ? j : 0; i < a.rows; ++i) {
      if (!std::isfinite(a(i, j))) misuse("a matrix to decompose is not finite");
    }
  }
}

/// Returns the position of the first zero pivot, counted from 1. Returns 0 if there is none.
template <class T>
int getrf(const Matrix<T>& a, int* swaps) {
  require_finite(a);
  int info = 0;
  for (int k = 0; k < a.rows; ++k) {
    int best = k;
    for (int i = k; i < a.rows; ++i) best = std::abs(a(i, k)) > std::abs(a(best, k)) ? i : best;
    swaps[k] = best + 1;
    for (int j = 0; j < a.columns; ++j) std::swap(a(k, j), a(best, j));
    if (a(k, k) == 0) {
      info = info == 0 ? k + 1 : info;
      continue;
    }
    for (int i = k + 1; i < a.rows; ++i) a(i, k) /= a(k, k);
    for (int j = k + 1; j < a.columns; ++j) {
      for (int i = k + 1; i < a.rows; ++i) a(i, j) -= a(i, k) * a(k, j);
    }
  }
  return info;
}

/// Applies the reflection that lies under the diagonal in column `k` of `a` to the vector `x`.
template <class T>
void reflect(const Matrix<T>& a, int64_t k, double tau, T* x) {
  double along = x[k];
  for (int64_t i = k + 1; i < a.rows; ++i) along += double{a(i, k)} * x[i];
  x[k] -= tau * along;
  for (int64_t i = k + 1; i < a.rows; ++i) x[i] -= tau * along * a(i, k);
}

template <class T>
void geqrf(const Matrix<T>& a, T* taus) {
  require_finite(a);
  for (int64_t k = 0; k < a.columns; ++k) {
    double below = 0;
    for (int64_t i = k + 1; i < a.rows; ++i) below = std::hypot(below, a(i, k));
    const double top = a(k, k), length = -std::copysign(std::hypot(top, below), top);
    taus[k] = below == 0 ? 0 : (length - top) / length;
    if (below == 0) continue;
    for (int64_t i = k + 1; i < a.rows; ++i) a(i, k) /= top - length;
    a(k, k) = length;
    for (int64_t j = k + 1; j < a.columns; ++j) reflect(a, k, taus[k], &a(0, j));
  }
}

}  // namespace emulator
