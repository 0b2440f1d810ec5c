// A strip is a few rows of `a`, and a panel is a few columns of `b`. A tile of the result stays in registers while a
// strip, from the L1 cache, is multiplied by a panel, from L2. Each strip passes over all the panels of one block of
// `b`.

#include "reel/device/cpu/simd/matmul_loop.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/matmul_loop.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// The size of a block of `b`. Processors with AVX-512 have larger caches.
constexpr int64_t block_floats = (HWY_TARGET == HWY_AVX3 ? 96 : 64) << 10, largest_block = block_floats * 7 / 6;
constexpr int64_t usual_depth = HWY_TARGET == HWY_AVX3 ? 768 : 384, most_depth = 2 * usual_depth;

// Rows that are further apart than this compete for a few sets of the cache. Wide panels suffer less from that.
constexpr int64_t wide = HWY_TARGET == HWY_AVX3 ? 512 : 64;

// A band is the strips that are packed together. It uses whole cache lines of a column-major `a`.
constexpr int64_t band = 8 * strip, band_depth = 448;

// Copies a few columns of a column-major `b` into a panel, and prefetches as many of the next columns.
void transpose_columns(Matrix b, int64_t depth, int64_t columns, float* packed) {
  static const MoveLoop move = move_loop(DType::f32);
  constexpr int64_t piece = 4 * line;
  for (int64_t k = 0; k < depth; k += piece) {
    const int64_t count = std::min(piece, depth - k);
    for (int64_t j = columns; j < 2 * columns; ++j) {
      for (int64_t i = k; i < k + count; i += line) hwy::Prefetch(b.at(i, j));
    }
    move(b.at(k), b.strides, packed + k * panel, {panel, 1}, count, columns);
  }
}

// Each packed panel is row-major. The last panel is padded with zeros to whole vectors.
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
  // Long columns are read a few at a time, which the hardware prefetcher can follow.
  const int64_t width = b.strides.column == 1 || depth > 64 ? lanes : panel;
  for (int64_t j = whole; j < columns; j += width) {
    float* to = packed + j / panel * panel * depth + j % panel;
    const int64_t count = std::min(width, columns - j), full = count / lanes * lanes;
    if (b.strides.column == 1) {
      for (int64_t k = 0; k < depth; ++k) hn::StoreU(hn::LoadN(d, b.at(k, j), count), d, to + k * panel);
    } else {
      for (int64_t k = 0; k < depth && full < count; ++k) hn::StoreU(hn::Zero(d), d, to + k * panel + full);
      transpose_columns(b.from(0, j), depth, count, to);
    }
  }
}

// Packs a band of a column-major `a`. Each packed strip is column-major too.
void pack_band(Matrix a, int64_t rows, int64_t depth, float* packed) {
  const int64_t whole = rows / strip * strip;
  for (int64_t k = 0; k < depth; ++k, packed += strip) {
    const float* column = a.first + k * a.strides.column;
    for (int64_t i = 0; i <= band; i += line) hwy::Prefetch(column + 8 * a.strides.column + i);
    for (int64_t i = 0; i < whole; i += strip) std::memcpy(packed + i * depth, column + i, strip * sizeof(float));
    for (int64_t i = whole; i < rows; ++i) packed[whole * depth + i - whole] = column[i];
  }
}

// How a product is cut into blocks, and how their operands are read.
struct Method {
  int64_t chain, depth, columns;
  bool packs_a = false, packs_b = false;
  bool fetches_a = false;  // Each strip prefetches the next one.
  int64_t b_panel = 0;     // From one panel to the next, if `b` is packed already.
};

// An operand is packed if its elements are far apart, and are read often enough to repay the copy.
Method method_for(const Product& p) {
  const bool packs_a = p.a.strides.column > (p.depth > 128 ? std::min<int64_t>(wide, 192) : 192);
  const bool b_by_rows = p.b.strides.column == 1, b_is_wide = p.b.strides.row > wide;
  const int64_t chain = even_part(p.depth, p.chain);
  const bool packs_b = !b_by_rows || (b_is_wide && p.rows > band);
  // A block that only a single strip reads is kept small enough for the L1 cache.
  if (p.rows <= strip) return {chain, chain, panel, packs_a, packs_b};

  // Deeper blocks pass over `c` less often, but are narrower. That pays only while `a` stays in the cache too, or while
  // a packed `a` serves all the columns.
  const int64_t panels = parts_of(p.columns, panel);
  const int64_t deepest = packs_a ? std::clamp(largest_block / (panels * panel), chain, band_depth)
                                  : std::clamp(largest_block / p.rows, usual_depth, most_depth);
  const int64_t depth = chain * even_part(parts_of(p.depth, chain), deepest / chain);
  // `a` is packed again for each block of columns, which makes a somewhat larger block worth its cost.
  const int64_t most_panels = (packs_a ? largest_block : block_floats) / depth / panel;
  const bool fetches_a = p.a.strides.column == 1 && p.rows * depth > block_floats;
  return {chain, depth, panel * even_part(panels, most_panels), packs_a, packs_b, fetches_a};
}

// The terms of a block's sums.
class Chains {
 public:
  Chains(int64_t chain, int64_t a_step, int64_t b_step) : chain_(chain), a_step_(a_step), b_step_(b_step) {}

  // An empty range has one chain of no terms.
  std::span<const Terms> between(int64_t begin, int64_t end) {
    size_t count = 0;
    do terms_[count++] = {begin * a_step_, begin * b_step_, std::min(chain_, end - begin), true};
    while ((begin += chain_) < end);
    return {terms_.data(), count};
  }

 private:
  int64_t chain_, a_step_, b_step_;
  std::array<Terms, most_depth / 32> terms_;
};

// The columns and the terms that some rows of a product need.
struct Extent {
  int64_t columns, begin, end;
};

Extent extent_of(const Product& p, int64_t row, int64_t rows) {
  const int64_t top = std::max<int64_t>(row + p.triangle.offset, 0);
  const int64_t bottom = std::max<int64_t>(row + rows + p.triangle.offset, 0);
  return {p.triangle.kind == Triangle::lower_c ? std::min(parts_of(bottom, lanes) * lanes, p.columns) : p.columns,
          p.triangle.kind == Triangle::upper_a ? std::min(top, p.depth) : 0,
          p.triangle.kind == Triangle::lower_a ? std::min(bottom, p.depth) : p.depth};
}

Addend addend_at(Matrix matrix, int64_t row, int64_t column) {
  return {matrix.first ? matrix.at(row, column) : nullptr, matrix.strides.row == 0};
}

// Multiplies one block, and adds `earlier`, which is the sum of the blocks before it.
void multiply_block(const Product& block, Matrix earlier, const Method& method, float* scratch) {
  // Even if `b` is read in place, its last panel is packed if that panel ends in a partial vector.
  const bool has_whole_vectors = method.b_panel > 0 || block.columns % lanes == 0;
  const int64_t unpacked = method.packs_b ? 0 : has_whole_vectors ? block.columns : block.columns / panel * panel;
  float* panels = method.packs_a ? scratch + band * block.depth : scratch;
  if (unpacked < block.columns) pack_panels(block.b.from(0, unpacked), block.depth, block.columns - unpacked, panels);

  const auto [a_stride, a_step] = method.packs_a ? MatrixStrides{1, strip} : block.a.strides;
  Chains as_it_lies(method.chain, a_step, block.b.strides.row), as_packed(method.chain, a_step, panel);
  Strip rows;
  for (int64_t i = 0; i < strip; ++i) {
    rows.a[i] = i * a_stride;
    rows.c[i] = i * block.c.strides.row;
  }
  const int64_t height = method.packs_a ? strip : even_part(block.rows, strip);
  Tile tile{.strip = &rows, .a_step = a_step, .scale = block.scale, .a_ahead = height * a_stride};
  if (method.fetches_a) tile.a_run = line * parts_of(block.depth, line * parts_of(block.columns, panel));
  for (int64_t i = 0; i < block.rows; i += height) {
    if (method.packs_a && i % band == 0) {
      pack_band(block.a.from(i), std::min(band, block.rows - i), block.depth, scratch);
    }
    tile.a = method.packs_a ? scratch + i % band * block.depth : block.a.at(i);
    rows.rows = std::min(height, block.rows - i);
    if (i + height >= block.rows) tile.a_run = 0;
    const auto [columns, begin, end] = extent_of(block, i, rows.rows);
    for (int64_t j = 0; j < columns; j += tile.columns) {
      const bool is_packed = j >= unpacked;
      tile.columns = (is_packed ? columns : std::min(columns, unpacked)) - j;
      tile.b_panel = is_packed ? panel * block.depth : std::max(method.b_panel, panel);
      tile.terms = (is_packed ? as_packed : as_it_lies).between(begin, end);
      tile.b = is_packed ? panels + (j - unpacked) * block.depth : block.b.at(0, j);
      tile.b_step = is_packed ? panel : block.b.strides.row;
      tile.b_ahead = 8 * tile.b_step;
      tile.c = block.c.at(i, j);
      tile.before = addend_at(earlier, i, j);
      tile.after = addend_at(block.addend, i, j);
      multiply_tile(tile);
    }
  }
}

// The addend is added last where possible, so that a large addend is rounded only once.
void multiply_blocks(const Product& p, const Method& method, float* scratch) {
  const bool accumulates = p.addend.first == p.c.first;
  for (int64_t j = 0; j < p.columns; j += method.columns) {
    const Matrix b = method.b_panel > 0 ? Matrix::over(p.b.first + j / panel * method.b_panel, panel) : p.b.from(0, j);
    const Matrix c = p.c.from(0, j);
    for (int64_t k = 0; k < p.depth; k += method.depth) {
      const bool adds = p.addend.first && !accumulates && k + method.depth >= p.depth;
      const Product block{p.rows,
                          std::min(method.columns, p.columns - j),
                          std::min(method.depth, p.depth - k),
                          p.a.from(0, k),
                          b.from(k),
                          c,
                          adds ? p.addend.from(0, j) : Matrix{},
                          p.scale,
                          p.chain,
                          {p.triangle.kind, p.triangle.offset - (p.triangle.kind == Triangle::lower_c ? j : k)}};
      multiply_block(block, k > 0 || accumulates ? c : Matrix{}, method, scratch);
    }
  }
}

// For a few rows, with a row-major `a` and a column-major `b`. Nothing is packed.
void multiply_by_dots(const Product& p) {
  for (int64_t j = 0; j < p.columns; j += dot_columns) {
    for (int64_t i = 0; i < p.rows; i += dot_rows) {
      const int64_t rows = std::min(dot_rows, p.rows - i), columns = std::min(dot_columns, p.columns - j);
      const Dots dots = dot_products({rows, columns, p.depth, p.a.from(i), p.b.from(0, j)});
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = 0; column < columns; ++column) {
          const float addend = p.addend.first ? *p.addend.at(i + row, j + column) : 0;
          *p.c.at(i + row, j + column) = p.scale * dots[row][column] + addend;
        }
      }
    }
  }
}

// Adds the `Count` terms from `k` on to the sums of a single row.
template <int Count>
HWY_INLINE void add_rows(const Product p, int64_t k, float* sums) {
  Vector factors[Count];
  for (int i = 0; i < Count; ++i) factors[i] = hn::Set(d, *p.a.at(0, k + i));
  for_each_vector(d, 0, p.columns, [&](auto part) HWY_ATTR {
    Vector sum = factors[0] * part.load(p.b.at(k));
    HWY_UNROLL(8)
    for (int i = 1; i < Count; ++i) sum = hn::MulAdd(factors[i], part.load(p.b.at(k + i)), sum);
    part.store(part.load(sums) + sum, sums);
  });
}

// A product with one row is limited by how fast `b` comes from memory. Reading a few rows of `b` at a time is fastest.
HWY_FLATTEN void multiply_one_row(const Product& p) {
  constexpr int64_t together = 8, run = 64 * together, most_columns = 4096;
  HWY_ALIGN float sums[most_columns];
  for (int64_t j = 0; j < p.columns; j += most_columns) {
    const Product part{1, std::min(most_columns, p.columns - j), p.depth, p.a, p.b.from(0, j)};
    float* c = p.c.at(0, j);
    const float* earlier = p.addend.first ? p.addend.at(0, j) : nullptr;
    for (int64_t k = 0; k < p.depth; earlier = c) {
      std::fill_n(sums, part.columns, 0.0F);
      const int64_t end = std::min(k + run, p.depth);
      for (; k + together <= end; k += together) add_rows<together>(part, k, sums);
      for (; k < end; ++k) add_rows<1>(part, k, sums);
      for_each_vector(d, 0, part.columns, [&](auto some) HWY_ATTR {
        some.store(hn::MulAdd(some.load(sums), hn::Set(d, p.scale), earlier ? some.load(earlier) : hn::Zero(d)), c);
      });
    }
  }
}

void multiply(const Product& p, float* scratch) {
  // A panel of one cache line is so slow to fetch that a few rows are faster one by one.
  if (p.rows <= (panel > line ? 1 : 3) && p.b.strides.column == 1 && p.columns > 4 * line) {
    for (int64_t i = 0; i < p.rows; ++i) {
      multiply_one_row({1, p.columns, p.depth, p.a.from(i), p.b, p.c.from(i),
                        p.addend.first ? p.addend.from(i) : Matrix{}, p.scale});
    }
    return;
  }
  if (p.a.strides.column != 1 || p.b.strides.row != 1 || !p.suits_dots()) {
    return multiply_blocks(p, method_for(p), scratch);
  }
  multiply_by_dots(p.rows <= p.columns ? p : p.transposed());
}

// For a packed `b`. If the rows are few, a block of `b` is small enough for the L1 cache.
void multiply_packed(const Product& p) {
  const int64_t chain = even_part(p.depth, p.chain);
  const int64_t depth = chain * even_part(parts_of(p.depth, chain), most_depth / chain);
  const int64_t panels = std::max<int64_t>((p.rows <= band ? 4096 : block_floats) / (depth * panel), 1);
  multiply_blocks(p, {.chain = chain, .depth = depth, .columns = panels * panel, .b_panel = p.depth * panel}, nullptr);
}

int64_t scratch_floats(const Product& p) {
  const bool may_pack_a = p.a.strides.column != 1;
  const int64_t most = p.rows <= strip ? panel * longest_chain : may_pack_a ? largest_block : block_floats;
  return (may_pack_a ? band * std::min(p.depth, band_depth) : 0) +
         std::min(most, parts_of(p.columns, panel) * panel * std::min(p.depth, most_depth));
}

}  // namespace

MatmulLoop find_matmul_loop() {
  return {multiply, pack_panels,  multiply_packed,        multiply_tile,          strip,
          panel,    block_floats, HWY_TARGET == HWY_AVX2, HWY_TARGET != HWY_SSE2, scratch_floats};
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_matmul_loop);
MatmulLoop matmul_loop() { return HWY_DYNAMIC_DISPATCH(find_matmul_loop)(); }

}  // namespace reel::cpu
#endif
