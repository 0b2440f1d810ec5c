// The algorithms for large matrices that run on all threads. LAPACK takes the narrow blocks, and the rest is products.
// The blocks depend only on the shapes, so the results do not depend on the number of threads.
#pragma once

#include <cstdint>

namespace reel::cpu {

/// All matrices are contiguous and column-major, in f32 or f64.
template <class T>
struct Blocked {
  /// Overwrites the `columns` of `b` with the solution. With `by_rows`, `b` is row-major.
  static void solve_triangular(const T* a, int64_t n, bool upper, bool unit_diagonal, T* b, int64_t columns,
                               bool by_rows);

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

  /// m >= n >= 1. Overwrites the first `n` rows of `b` with the solution. Returns false, and leaves `b` alone, if a
  /// singular value may be as small as `rtol` times the largest.
  static bool least_squares(const T* a, int64_t m, int64_t n, T* b, int64_t columns, double rtol);

  /// From the results of `lu`. Returns false if the determinant or the inverse is out of range.
  static bool cofactors(const T* factors, int64_t n, const int64_t* order, double determinant, T* result);
};

}  // namespace reel::cpu
