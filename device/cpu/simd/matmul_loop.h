// The matrix product of one thread, in f32 or f64.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "reel/device/cpu/simd/copy_loops.h"

namespace reel::cpu {

/// The most terms that are added one after another. The rounding error of such a chain grows as the square root of its
/// length. So a longer sum is cut into chains, whose totals are then added. PyTorch's products use chains of this
/// length too.
inline constexpr int64_t longest_chain = 192;

constexpr int64_t parts_of(int64_t size, int64_t part) { return (size + part - 1) / part; }

/// Divides `size` evenly into as few parts as possible, none larger than `most`, and returns the size of a part.
constexpr int64_t even_part(int64_t size, int64_t most) { return parts_of(size, parts_of(size, most)); }

/// A row-major or column-major matrix: one of its strides is 1.
template <class T>
struct Matrix {
  /// A row-major matrix.
  static Matrix over(const void* data, int64_t row_stride) {
    return {static_cast<T*>(const_cast<void*>(data)), {row_stride, 1}};
  }

  Matrix transposed() const { return {first, {strides.column, strides.row}}; }
  Matrix from(int64_t row, int64_t column = 0) const { return {at(row, column), strides}; }
  T* at(int64_t row, int64_t column = 0) const { return first + row * strides.row + column * strides.column; }

  T* first = nullptr;
  MatrixStrides strides = {0, 1};
};

/// Work that a product may skip. The diagonal passes through column `i + offset` of each row `i`.
struct Triangle {
  enum Kind : uint8_t {
    none,
    lower_c,  ///< Nothing reads `c` above the diagonal.
    lower_a,  ///< `a` holds zeros above the diagonal.
    upper_a,  ///< `a` holds zeros below the diagonal.
  };

  Kind kind = none;
  int64_t offset = 0;
};

/// c = scale * a * b + addend, where `c` is row-major. The addend is `c` itself, a matrix with the layout of `c`, one
/// repeated row, or absent. The depth is the inner size, and is at least 1.
template <class T>
struct Product {
  Product transposed() const {
    return {columns, rows, depth, b.transposed(), a.transposed(), c.transposed(), addend.transposed(), scale, chain};
  }

  /// Whether the product is so thin and deep that it is fastest as dot products, with a row-major `a` and a
  /// column-major `b`.
  bool suits_dots() const { return std::min(rows, columns) < 16 && depth >= 64; }

  int64_t rows, columns, depth;
  Matrix<T> a, b, c;
  Matrix<T> addend = {};
  T scale = 1;
  int64_t chain = longest_chain;  ///< From 64 to longest_chain.
  Triangle triangle = {};
};

/// The rows of a tile: where each starts in `a` and in `c`.
struct Strip {
  static constexpr int64_t most_rows = 6;

  int64_t rows;
  std::array<int64_t, most_rows> a, c;
};

/// A run of `depth` terms in every sum of a tile. `a` and `b` are the offsets of the first term's factors, in a row of
/// `a` and in `b`.
struct Terms {
  int64_t a, b, depth;
  bool starts_chain;
};

/// An addend is absent, has the layout of `c`, or is one repeated row.
template <class T>
struct Addend {
  const T* first = nullptr;
  bool repeats = false;
};

/// c = (scale * a * b + before) + after, for one strip of rows. With several panels of columns, it is a row of
/// tiles.
template <class T>
struct Tile {
  const Strip* strip;
  int64_t columns;
  std::span<const Terms> terms;
  const T *a, *b;          ///< `b` is row-major, and its rows have whole vectors.
  int64_t a_step, b_step;  ///< From one term to the next.
  int64_t b_ahead;         ///< How far ahead `b` is prefetched.
  T* c;
  Addend<T> before, after;
  T scale = 1;
  int64_t b_panel = 0;  ///< From one panel to the next.

  /// Each panel prefetches its own run of `a_run` elements from each row of the strip that lies `a_ahead` further on.
  int64_t a_ahead = 0, a_run = 0;
};

template <class T>
struct MatmulLoop {
  /// Whether a product of this depth must use this loop, for accuracy. oneDNN adds up to 1024 terms in one chain.
  bool needs_short_chains(int64_t depth) const { return rivals_library && depth > longest_chain; }

  void (*run)(const Product<T>& product, T* scratch);

  /// These two are for a `b` that is used in many products with a row-major `a`. A packed `b` is a series
  /// of row-major panels, each of which has `tile_columns` columns.
  void (*pack)(Matrix<T> b, int64_t depth, int64_t columns, T* packed);
  void (*run_packed)(const Product<T>& product);

  /// Computes a Tile. A strip has up to `tile_rows` rows, and a panel has `tile_columns` columns.
  void (*run_tile)(const Tile<T>& tile);
  int64_t tile_rows, tile_columns;

  /// How many elements of a packed `b` stay in the cache.
  int64_t block_size;

  /// How this loop measured against oneDNN in f32, on this instruction set. It beats oneDNN if it is faster, and rivals
  /// oneDNN if it is at most a little slower.
  bool beats_library, rivals_library;

  /// Returns enough elements of scratch memory for this product, and for every smaller product whose `a` has the same
  /// layout.
  int64_t (*scratch_size)(const Product<T>& product);
};

template <class T>
MatmulLoop<T> matmul_loop();

}  // namespace reel::cpu
