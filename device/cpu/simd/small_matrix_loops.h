// The loops for large batches of small matrices.
#pragma once

#include <cstdint>

#include "reel/core/dtype.h"
#include "reel/device/cpu/simd/copy_loops.h"

namespace reel::cpu {

/// The longest side of a small matrix.
inline constexpr int64_t small_side = 16;

/// Matrices that are `step` elements apart.
template <class T>
struct Matrices {
  Matrices from(int64_t index) const { return {first + index * step, step, strides}; }

  T* first;
  int64_t step;
  MatrixStrides strides;
};

/// c = a * b for `count` matrices. The rows of `b` and `c` are contiguous.
struct SmallProducts {
  int64_t count, rows, columns, depth;
  Matrices<const void> a, b;
  Matrices<void> c;
};
using SmallProductLoop = void (*)(const SmallProducts& products);
SmallProductLoop small_product_loop(DType dtype, int64_t columns, int64_t depth);

/// Square systems of the side `n`, with `columns` right sides each. The elements of each matrix have no gaps.
struct SmallSystems {
  int64_t count, n, columns;
  Matrices<const double> a, b;
  Matrices<double> x;
};

/// These give each matrix a lane of its own, so they run the scalar algorithms on vectors.
struct SmallLinalgLoops {
  /// `x` receives the factors. Returns the first matrix that is not positive definite, or `count`.
  int64_t (*cholesky)(const SmallSystems& systems);

  /// `x` receives L and U, and `orders` the rows' orders. A matrix that is not finite gives NaN.
  void (*lu)(const SmallSystems& systems, int64_t* orders, double* parities);

  void (*solve_triangular)(const SmallSystems& systems, bool upper, bool unit_diagonal);

  /// `a` holds L and U.
  void (*lu_solve)(const SmallSystems& systems, const int64_t* orders);
};
SmallLinalgLoops small_linalg_loops();

}  // namespace reel::cpu
