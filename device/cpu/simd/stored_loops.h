// The loops that multiply by a matrix as it is stored: in f32, f16 or bf16, or quantized. They compute in f32.
#pragma once

#include <cstdint>

#include "reel/core/dtype.h"
#include "reel/device/cpu/simd/matmul_loop.h"

namespace reel::cpu {

/// A matrix with contiguous rows. A quantized one has words of codes for elements, and contiguous ranges.
struct StoredMatrix {
  const void* first;
  int64_t row_stride;  ///< In elements or in words.
  int64_t rows, columns;
  const uint32_t* ranges = nullptr;  ///< The step is the lower half of a word, and the lowest value the upper half.
  int64_t groups = 0;
  int group_shift = 0;  ///< The logarithm of the group size.
};

struct StoredLoops {
  static constexpr int64_t most_vectors = 4;

  /// Converts `rows` by `columns` elements to f32. `column` is a multiple of 16. It writes whole vectors.
  void (*widen)(const StoredMatrix& matrix, int64_t row, int64_t column, int64_t rows, int64_t columns,
                Matrix<float> to);

  /// Copies a vector into the form that `dots` reads, which has arranged_size(size) elements.
  void (*arrange)(const float* vector, int64_t size, float* arranged);
  int64_t (*arranged_size)(int64_t size);

  /// Multiplies `count` arranged vectors by each row from `begin` to `end`. `results` has a row for each vector, and a
  /// column for each row of the matrix.
  void (*dots)(const StoredMatrix& matrix, int64_t begin, int64_t end, const float* arranged, int64_t count,
               Matrix<float> results);
};

/// The loops for elements of a floating-point dtype other than f64, or with u32, for codes of `bits`.
StoredLoops stored_loops(DType dtype, int64_t bits);

}  // namespace reel::cpu
