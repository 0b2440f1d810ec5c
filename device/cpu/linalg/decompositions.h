// The algorithms on one matrix: LAPACK's from the size at which they are the faster, and Eigen's below it. They exist
// in f64 and by columns only, since Eigen's are slow to compile. A decomposition takes a finite matrix that is not
// empty, and one that gives a bool says whether it succeeded.
#pragma once

#include <cstdint>

namespace reel::cpu::dense {

/// A matrix that lies by columns, without gaps.
template <class T>
struct Dense {
  T* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
};
using Input = Dense<const double>;
using Output = Dense<double>;

// In elimination.cc.

/// Overwrites `b` with the solution.
void solve_triangular(Input a, bool upper, bool unit_diagonal, Output b);

bool cholesky(Input a, Output lower);

/// Gives the determinant of the permutation.
double lu(Input a, Output factors, int64_t* order);

void cofactors(Input a, Output result);

// In orthogonal.cc. The shapes of the outputs say which vectors are wanted.

void qr(Input a, Output q, Output r);
bool eigh(Input a, double* values, Output vectors);
bool svd(Input a, double* values, Output u, Output v);

}  // namespace reel::cpu::dense
