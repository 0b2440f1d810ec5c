// The f32 matrix product of one thread.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "reel/device/cpu/simd/copy_loops.h"

namespace reel::cpu {

/// The most terms that are added one after another. The rounding error of such a chain grows as the root of its length,
/// so a longer sum is cut into chains, whose totals are then added. PyTorch's products have chains of this length too.
inline constexpr int64_t longest_chain = 192;

constexpr int64_t parts_of(int64_t size, int64_t part) { return (size + part - 1) / part; }

/// The size of the parts, if `size` is divided evenly into as few as possible of at most `most`.
constexpr int64_t even_part(int64_t size, int64_t most) { return parts_of(size, parts_of(size, most)); }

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

/// c = scale * a * b + addend. `c` lies by rows. The addend is `c`, or lies as `c` does, or is one repeated row, or is
/// absent. The depth is at least 1.
struct Product {
  Product transposed() const {
    return {columns, rows, depth, b.transposed(), a.transposed(), c.transposed(), addend.transposed(), scale, chain};
  }

  /// Whether it is so thin and deep that it is fastest with `a` by rows and `b` by columns.
  bool suits_dots() const { return std::min(rows, columns) < 16 && depth >= 64; }

  int64_t rows, columns, depth;
  Matrix a, b, c;
  Matrix addend = {};
  float scale = 1;
  int64_t chain = longest_chain;  ///< From 64 up to that.
};

/// The rows of a tile: where each starts in `a` and in `c`.
struct Strip {
  static constexpr int64_t most_rows = 6;

  int64_t rows;
  std::array<int64_t, most_rows> a, c;
};

/// `depth` terms of every sum, and where the first one's factors are in a row of `a` and in `b`.
struct Terms {
  int64_t a, b, depth;
  bool starts_chain;
};

/// One that is absent, or lies as `c` does, or is one repeated row.
struct Addend {
  const float* first = nullptr;
  bool repeats = false;
};

/// c = (scale * a * b + before) + after, for one strip of rows and at most one panel of columns.
struct Tile {
  const Strip* strip;
  int64_t columns;
  std::span<const Terms> terms;
  const float *a, *b;      ///< `b` lies by rows, which have whole vectors.
  int64_t a_step, b_step;  ///< From one term to the next.
  int64_t b_ahead;         ///< From a part of `b` to the one that is fetched meanwhile.
  float* c;
  Addend before, after;
  float scale = 1;
};

struct MatmulLoop {
  void (*run)(const Product& product, float* scratch);

  /// For a `b` that serves many products of few rows, whose `a` lies by rows. Packed, it is a series of panels, each of
  /// which has `tile_columns` columns and lies by rows.
  void (*pack)(Matrix b, int64_t depth, int64_t columns, float* packed);
  void (*run_packed)(const Product& product);

  /// It computes so many rows and columns at once.
  void (*run_tile)(const Tile& tile);
  int64_t tile_rows, tile_columns;

  /// As much of a packed `b` as stays in the cache.
  int64_t block_floats;

  /// How it has been measured beside oneDNN on this instruction set: as faster, and as at most a little slower.
  bool beats_library, rivals_library;

  /// Enough for this product, and for every smaller one whose `a` lies in the same way.
  int64_t (*scratch_floats)(const Product& product);
};
MatmulLoop matmul_loop();

}  // namespace reel::cpu
