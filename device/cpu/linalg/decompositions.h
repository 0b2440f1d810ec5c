// The algorithms on one matrix. They use LAPACK from the size at which it is faster, and Eigen below that size. They
// exist only for column-major f64, since Eigen is slow to compile. A decomposition takes a finite matrix that is not
// empty. A function that returns a bool says whether it succeeded.
#pragma once

#include <cstdint>

namespace reel::cpu::dense {

/// A contiguous column-major matrix.
template <class T>
struct Dense {
  T* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
};
using Input = Dense<const double>;
using Output = Dense<double>;

/// Overwrites `b` with the solution.
void solve_triangular(Input a, bool upper, bool unit_diagonal, Output b);

bool cholesky(Input a, Output lower);

/// Returns the determinant of the permutation.
double lu(Input a, Output factors, int64_t* order);

void cofactors(Input a, Output result);

// In the next three functions, the shapes of the outputs say which vectors to compute.

void qr(Input a, Output q, Output r);
bool eigh(Input a, double* values, Output vectors);
bool svd(Input a, double* values, Output u, Output v);

}  // namespace reel::cpu::dense
