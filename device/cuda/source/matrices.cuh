// Single-threaded steps on the column-major factors of a matrix.
#pragma once

#include "formulas.cuh"

namespace reel::cuda {

/// Turns the libraries' row swaps, which count from 1, into a permutation. Returns the permutation's determinant.
__device__ inline i32 order_rows(const i32* swaps, i64 n, i64* order) {
  for (i64 i = 0; i < n; ++i) order[i] = i;
  i32 parity = 1;
  for (i64 i = 0; i < n; ++i) {
    const i64 other = swaps[i] - 1, row = order[i];
    if (other <= i || other >= n) continue;
    order[i] = order[other];
    order[other] = row;
    parity = -parity;
  }
  return parity;
}

struct Determinant {
  template <class T>
  __device__ Determinant(const T* factors, i64 n, f64 parity) : value(parity), sign(parity) {
    bool in_range = true;  // Whether every partial product has kept its digits.
    for (i64 i = 0; i < n; ++i) {
      const f64 pivot = factors[i * (n + 1)];
      value *= pivot;
      in_range = in_range && formula::abs(value) >= 0x1p-1022 && value - value == 0;
      logarithm += formula::log(formula::abs(pivot));
      sign *= formula::sign(pivot);
    }
    if (sign == 0) sign = 0;  // Not -0.
    if (!in_range) value = sign * formula::exp(logarithm);
  }

  f64 value, sign, logarithm = 0;
};

/// Writes one column of the cofactors of L U, which are L⁻ᵀ adj(U)ᵀ, to `x`, whose elements are `n` apart. The adjugate
/// comes from substitution with every division multiplied out.
template <class T>
__device__ void cofactors_of_product(const T* factors, i64 n, i64 column, f64* x) {
  f64 before = 1, after = 1;  // Products of the diagonal.
  for (i64 i = 0; i < n; ++i) {
    f64 total = 0;
    for (i64 k = column; k < i; ++k) total = total * factors[k * (n + 1)] - x[k * n] * factors[i * n + k];
    x[i * n] = i == column ? before : total;
    before *= factors[i * (n + 1)];
  }
  for (i64 i = n - 1; i >= 0; --i) {
    f64 total = i < column ? 0 : x[i * n] * after;
    for (i64 k = i + 1; k < n; ++k) total -= factors[i * n + k] * x[k * n];
    x[i * n] = total;
    after *= factors[i * (n + 1)];
  }
}

/// Multiplies `x` by the Q whose `n` reflections the libraries' geqrf has left under the diagonal.
template <class T>
__device__ void reflect(const T* reflectors, const T* taus, i64 m, i64 n, T* x) {
  for (i64 k = n - 1; k >= 0; --k) {
    const T* const normal = reflectors + k * m;
    T along = x[k];
    for (i64 i = k + 1; i < m; ++i) along += normal[i] * x[i];
    along *= taus[k];
    x[k] -= along;
    for (i64 i = k + 1; i < m; ++i) x[i] -= along * normal[i];
  }
}

}  // namespace reel::cuda
