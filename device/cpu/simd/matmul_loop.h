// The f32 matrix product of one thread.
#pragma once

#include <cstdint>

#include "reel/device/cpu/simd/copy_loops.h"

namespace reel::cpu {

/// One that lies by rows or by columns, so one of its strides is 1.
struct Matrix {
  /// One that lies by rows.
  static Matrix over(const void* data, int64_t row_stride) {
    return {static_cast<float*>(const_cast<void*>(data)), {row_stride, 1}};
  }

  Matrix transposed() const { return {first, {strides.column, strides.row}}; }
  Matrix from(int64_t row, int64_t column = 0) const { return {at(row, column), strides}; }
  float* at(int64_t row, int64_t column = 0) const { return first + row * strides.row + column * strides.column; }

  float* first = nullptr;
  MatrixStrides strides = {0, 1};
};

/// c = scale * a * b + addend. The last two lie by rows. The addend may be `c`, one repeated row, or absent.
struct Product {
  int64_t rows, columns, depth;
  Matrix a, b, c;
  Matrix addend = {};
  float scale = 1;
};

struct MatmulLoop {
  /// Each element is summed in an order that depends only on the depth, which is at least 1.
  void (*run)(const Product& product, float* scratch);

  /// For a `b` that serves many products of few rows. Packed, its columns are rounded up to whole tiles.
  void (*pack)(Matrix b, int64_t depth, int64_t columns, float* packed);
  void (*run_packed)(const Product& product);

  /// It computes so many rows and columns at once.
  int64_t tile_rows, tile_columns;

  /// How it has been measured beside oneDNN on this instruction set: as faster, and as at most a little slower.
  bool beats_library, rivals_library;

  /// Enough for this product, and for every smaller one whose `a` lies in the same way.
  int64_t (*scratch_floats)(const Product& product);
};
MatmulLoop matmul_loop();

}  // namespace reel::cpu
