// Eigen's algorithms, each on one small matrix. They exist only for column-major f64, since Eigen is slow to compile. A
// decomposition takes a finite matrix that is not empty. A function that returns a bool says whether it succeeded.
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

/// Overwrites the lower triangle with the factor, and the rest with zeros.
bool cholesky(Output a);

/// Overwrites `a` with L and U. Returns the determinant of the permutation.
double lu(Output a, int64_t* order);

/// The adjugate's transpose, from the results of `lu`.
void cofactors(Input factors, const int64_t* order, double parity, Output result);

// In the next three functions, the shapes of the outputs say which vectors to compute.

inline constexpr int64_t widest_qr = 31;
void qr(Input a, Output q, Output r);
bool eigh(Input a, double* values, Output vectors);
bool svd(Input a, double* values, Output u, Output v);

}  // namespace reel::cpu::dense
