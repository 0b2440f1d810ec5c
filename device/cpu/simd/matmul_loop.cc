// A tile of the result stays in registers while a strip of `a`, from the L1 cache, meets a panel of `b`, from L2. The
// panels of one block of `b` are packed side by side, and each strip passes over all of them.

#include "reel/device/cpu/simd/matmul_loop.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/matmul_loop.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/lanes-inl.h"

#include <hwy/cache_control.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

using Tag = hn::ScalableTag<float>;
constexpr Tag d;
constexpr int64_t lanes = hn::MaxLanes(d), line = 16;  // The floats of a vector, and of a cache line.

// A tile's sums, one row of its panel and an element of `a` fit the registers, of which there are 16 or 32.
constexpr int panel_vectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
constexpr int64_t strip = 6, panel = panel_vectors * lanes;

constexpr int64_t most_depth = 320;

// The size of a block of `b`. One that only a single strip reads had better stay in L1.
int64_t block_floats(const Product& p) { return p.rows > strip ? 64 << 10 : panel * most_depth; }

// The strips that are packed together, which use up whole cache lines of an `a` that lies by columns.
constexpr int64_t band = 8 * strip;

// Up to this size, operands are near enough together to be read as they lie.
constexpr int64_t small = 128;

constexpr int64_t parts_of(int64_t size, int64_t part) { return (size + part - 1) / part; }

// A product of at most one strip and one panel. `b` has whole vectors.
template <int Rows, int Vectors>
HWY_NOINLINE void multiply_tile(const Product& p) {
  hn::Vec<Tag> sums[Rows][Vectors];
  HWY_UNROLL(6)
  for (int i = 0; i < Rows; ++i) {
    for (int64_t j = 0; j < Vectors * lanes; j += line) hwy::Prefetch(p.c.first + i * p.c.strides.row + j);
    hwy::Prefetch(p.c.first + i * p.c.strides.row + p.columns - 1);
    HWY_UNROLL(4)
    for (int j = 0; j < Vectors; ++j) sums[i][j] = hn::Zero(d);
  }
  const auto [a_row, a_step] = p.a.strides;
  const float *a = p.a.first, *b = p.b.first;
  HWY_UNROLL(4)
  for (int64_t k = p.depth, b_step = p.b.strides.row; k > 0; --k, a += a_step, b += b_step) {
    hn::Vec<Tag> row[Vectors];
    HWY_UNROLL(4)
    for (int j = 0; j < Vectors; ++j) {
      if (j * lanes % line == 0) hwy::Prefetch(b + 8 * b_step + j * lanes);
      row[j] = hn::LoadU(d, b + j * lanes);
    }
    HWY_UNROLL(6)
    for (int i = 0; i < Rows; ++i) {
      const auto factor = hn::Set(d, a[i * a_row]);
      HWY_UNROLL(4)
      for (int j = 0; j < Vectors; ++j) sums[i][j] = hn::MulAdd(factor, row[j], sums[i][j]);
    }
  }

  const auto scale = hn::Set(d, p.scale);
  const auto finish = [&, c = p.c, addend = p.addend](int j, auto part) HWY_ATTR {
    HWY_UNROLL(6)
    for (int i = 0; i < Rows; ++i) {
      const auto base = addend.first ? part.load(addend.first + i * addend.strides.row) : hn::Zero(d);
      part.store(hn::MulAdd(scale, sums[i][j], base), c.first + i * c.strides.row);
    }
  };
  HWY_UNROLL(4)
  for (int j = 0; j < Vectors; ++j) {
    const int64_t start = j * lanes, count = p.columns - start;
    count >= lanes ? finish(j, Lanes<Tag, true>{start})
                   : finish(j, Lanes<Tag, false>{start, static_cast<size_t>(count)});
  }
}

template <int... I>
constexpr auto tile_table(std::integer_sequence<int, I...> /*tiles*/) {
  return std::array{&multiply_tile<I / panel_vectors + 1, I % panel_vectors + 1>...};
}
constexpr auto tiles = tile_table(std::make_integer_sequence<int, strip * panel_vectors>());

void run_tile(const Product& tile) { tiles[(tile.rows - 1) * panel_vectors + (tile.columns - 1) / lanes](tile); }

// Each panel lies by rows, and the last is filled up with zeros.
void pack_panels(Matrix b, int64_t depth, int64_t columns, float* packed) {
  const int64_t whole = b.strides.column == 1 ? columns / panel * panel : 0;
  for (int64_t k = 0; k < depth && whole > 0; ++k) {
    const float* row = b.at(k);
    for (int64_t j = 0; j < whole; j += panel) {
      HWY_UNROLL(4)
      for (int64_t i = 0; i < panel; i += lanes) {
        if (i % line == 0) hwy::Prefetch(row + 4 * b.strides.row + j + i);
        hn::StoreU(hn::LoadU(d, row + j + i), d, packed + j * depth + k * panel + i);
      }
    }
  }
  static const MoveLoop move = move_loop(DType::f32);
  for (int64_t j = whole; j < columns; j += panel) {
    if (columns - j < panel) std::fill_n(packed + j * depth, panel * depth, 0.0F);
    move(b.at(0, j), b.strides, packed + j * depth, {panel, 1}, depth, std::min(panel, columns - j));
  }
}

// For an `a` that lies by columns. So does each packed strip.
void pack_band(Matrix a, int64_t rows, int64_t depth, float* packed) {
  const int64_t whole = rows / strip * strip;
  for (int64_t k = 0; k < depth; ++k, packed += strip) {
    const float* column = a.first + k * a.strides.column;
    for (int64_t i = 0; i <= band; i += line) hwy::Prefetch(column + 8 * a.strides.column + i);
    for (int64_t i = 0; i < whole; i += strip) std::memcpy(packed + i * depth, column + i, strip * sizeof(float));
    for (int64_t i = whole; i < rows; ++i) packed[whole * depth + i - whole] = column[i];
  }
}

void multiply_block(const Product& block, bool is_small, float* scratch) {
  const bool packs_a = block.a.strides.column != 1 && !is_small;
  const bool packs_b = block.b.strides.column != 1 || block.columns % lanes != 0 || !is_small;
  float* panels = scratch + (packs_a ? band * block.depth : 0);
  if (packs_b) pack_panels(block.b, block.depth, block.columns, panels);

  Product tile = block;
  for (int64_t i = 0; i < block.rows; i += strip) {
    if (packs_a && i % band == 0) pack_band(block.a.from(i), std::min(band, block.rows - i), block.depth, scratch);
    tile.a = packs_a ? Matrix{scratch + i % band * block.depth, {1, strip}} : block.a.from(i);
    tile.rows = std::min(strip, block.rows - i);
    for (int64_t j = 0; j < block.columns; j += panel) {
      tile.columns = std::min(panel, block.columns - j);
      tile.b = packs_b ? Matrix{panels + j * block.depth, {panel, 1}} : block.b.from(0, j);
      tile.c.first = block.c.at(i, j);
      if (block.addend.first) tile.addend.first = block.addend.at(i, j);
      run_tile(tile);
    }
  }
}

void multiply(const Product& p, float* scratch) {
  const int64_t depth = parts_of(p.depth, parts_of(p.depth, most_depth));
  const int64_t panels = parts_of(p.columns, panel);
  const int64_t columns = panel * parts_of(panels, parts_of(panels, block_floats(p) / depth / panel));
  const bool is_small = p.rows <= small && p.depth <= small && p.columns <= small;
  for (int64_t j = 0; j < p.columns; j += columns) {
    const Matrix c = p.c.from(0, j);
    Matrix addend = p.addend.first ? p.addend.from(0, j) : Matrix{};
    for (int64_t k = 0; k < p.depth; k += depth, addend = c) {
      multiply_block({p.rows, std::min(columns, p.columns - j), std::min(depth, p.depth - k), p.a.from(0, k),
                      p.b.from(k, j), c, addend, p.scale},
                     is_small, scratch);
    }
  }
}

// Here the panel stays near, while the few strips pass over it.
void multiply_packed(const Product& p) {
  Product tile = p;
  for (int64_t j = 0; j < p.columns; j += panel) {
    tile.columns = std::min(panel, p.columns - j);
    tile.b = {p.b.first + j * p.depth, {panel, 1}};
    for (int64_t i = 0; i < p.rows; i += strip) {
      tile.rows = std::min(strip, p.rows - i);
      tile.a.first = p.a.at(i);
      tile.c.first = p.c.at(i, j);
      if (p.addend.first) tile.addend.first = p.addend.at(i, j);
      run_tile(tile);
    }
  }
}

int64_t scratch_floats(const Product& p) {
  const int64_t depth = std::min(p.depth, most_depth);
  return (p.a.strides.column != 1 ? band * depth : 0) +
         std::min(block_floats(p), parts_of(p.columns, panel) * panel * depth);
}

}  // namespace

MatmulLoop find_matmul_loop() {
  return {multiply,      pack_panels, multiply_packed, strip, panel, HWY_TARGET == HWY_AVX2, HWY_TARGET != HWY_SSE2,
          scratch_floats};
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_matmul_loop);
MatmulLoop matmul_loop() { return HWY_DYNAMIC_DISPATCH(find_matmul_loop)(); }

}  // namespace reel::cpu
#endif
