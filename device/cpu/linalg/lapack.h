// LAPACK's algorithms, each on one matrix that lies by columns without gaps. An input is finite, has `m` rows and `n`
// columns, and is neither empty nor wide. A function that gives a bool says whether it succeeded.
#pragma once

#include <cstdint>

namespace reel::cpu::lapack {

/// Overwrites the `columns` of `b` with the solution.
void solve_triangular(const double* a, int64_t n, bool upper, bool unit_diagonal, double* b, int64_t columns);

/// In place, on the lower triangle.
bool cholesky(double* a, int64_t n);

/// In place. Row `i` of L U is row `order[i]` of the input. Gives the determinant of that permutation.
double lu(double* a, int64_t n, int64_t* order);

/// `q` has `m` or `n` columns, and `r` is square.
void qr(const double* a, int64_t m, int64_t n, double* q, int64_t q_columns, double* r);

/// It reads the lower triangle. `vectors` may be null.
bool eigh(const double* a, int64_t n, double* values, double* vectors);

/// `u` has `m` or `n` columns; or else `u` and `v` are null.
bool svd(const double* a, int64_t m, int64_t n, double* values, double* u, int64_t u_columns, double* v);

}  // namespace reel::cpu::lapack
