// The algorithms that LAPACK runs whole, each on one contiguous column-major matrix of f32 or f64. An input is finite,
// and has `m` rows and `n` columns. Each function says whether it succeeded.
#pragma once

#include <cstdint>

namespace reel::cpu::lapack {

/// Reads only the lower triangle. `vectors` may be null.
template <class T>
bool eigh(const T* a, int64_t n, T* values, T* vectors);

/// m >= n >= 1, and `u` has `m` or `n` columns. To compute only the values, pass null for `u` and `v`.
template <class T>
bool svd(const T* a, int64_t m, int64_t n, T* values, T* u, int64_t u_columns, T* v);

/// The shortest `x` that minimises the norm of `a x - b`. Singular values up to `rtol` times the largest count as 0.
/// `rtol` lies between 0 and 1.
bool lstsq(const double* a, int64_t m, int64_t n, const double* b, int64_t columns, double rtol, double* x);

}  // namespace reel::cpu::lapack
