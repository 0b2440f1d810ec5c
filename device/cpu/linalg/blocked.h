// The algorithms for large matrices that run on all threads. LAPACK takes the narrow blocks, and the rest is products.
// The blocks depend only on the shapes, so the results do not depend on the number of threads.
#pragma once

#include <cstdint>

namespace reel::cpu {

/// All matrices are contiguous and column-major, in f32 or f64.
template <class T>
struct Blocked {
  /// Overwrites the `columns` of `b` with the solution.
  static void solve_triangular(const T* a, int64_t n, bool upper, bool unit_diagonal, T* b, int64_t columns);

  /// Overwrites the lower triangle of `a` with its Cholesky factor, and the rest with zeros. Returns whether it
  /// succeeded.
  static bool cholesky(T* a, int64_t n);

  /// Overwrites the gradient of the factor `lower` with the symmetric gradient of the matrix.
  static void cholesky_backward(const T* lower, int64_t n, T* gradient);

  /// Overwrites `a` with L and U. Row `i` of L U is row `order[i]` of the input. Returns the determinant of that
  /// permutation.
  static double lu(T* a, int64_t n, int64_t* order);

  /// m >= n >= 1. `q` has `m` or `n` columns, and `r` is square.
  static void qr(const T* a, int64_t m, int64_t n, T* q, int64_t q_columns, T* r);
};

}  // namespace reel::cpu
