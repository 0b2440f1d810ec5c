// LAPACK's algorithms, each on one contiguous column-major matrix. An input is finite, and has `m` rows and `n`
// columns, with m >= n >= 1. A function that returns a bool says whether it succeeded.
#pragma once

#include <cstdint>

namespace reel::cpu::lapack {

/// Overwrites the `columns` of `b` with the solution.
void solve_triangular(const double* a, int64_t n, bool upper, bool unit_diagonal, double* b, int64_t columns);

/// Overwrites the lower triangle of `a` with its Cholesky factor.
bool cholesky(double* a, int64_t n);

/// Overwrites `a` with L and U. Row `i` of L U is row `order[i]` of the input. Returns the determinant of that
/// permutation.
double lu(double* a, int64_t n, int64_t* order);

/// `q` has `m` or `n` columns, and `r` is square.
void qr(const double* a, int64_t m, int64_t n, double* q, int64_t q_columns, double* r);

/// Reads only the lower triangle. `vectors` may be null.
bool eigh(const double* a, int64_t n, double* values, double* vectors);

/// `u` has `m` or `n` columns. To compute only the values, pass null for `u` and `v`.
bool svd(const double* a, int64_t m, int64_t n, double* values, double* u, int64_t u_columns, double* v);

}  // namespace reel::cpu::lapack
