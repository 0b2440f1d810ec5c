// A strip is a few rows of `a`, and a panel is a few columns of `b`. A tile of the result stays in registers while a
// strip, from the L1 cache, is multiplied by a panel, from L2. Each strip passes over all the panels of one block of
// `b`.

#include "reel/device/cpu/simd/matmul_loop.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <tuple>

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/matmul_loop.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// The elements in a block of `b`, and its depth. Processors with AVX-512 have larger caches.
template <class T>
int64_t block_size() {
  static const bool has_large_cache = sysconf(_SC_LEVEL2_CACHE_SIZE) > 1 << 20;
  return (HWY_TARGET != HWY_AVX3 ? 256 : has_large_cache ? 640 : 384) * (1024 / sizeof(T));
}
template <class T>
int64_t largest_block() {
  return block_size<T>() * 7 / 6;
}
template <class T>
constexpr int64_t usual_depth = (HWY_TARGET == HWY_AVX3 ? 3072 : 1536) / sizeof(T);
template <class T>
constexpr int64_t most_depth = 2 * usual_depth<T>;

// Rows that are further apart than this compete for a few sets of the cache. Wide panels suffer less from that.
template <class T>
constexpr int64_t wide = (HWY_TARGET == HWY_AVX3 ? 2048 : 256) / sizeof(T);

// A band is the strips that are packed together. It uses whole cache lines of a column-major `a`.
constexpr int64_t band = 8 * strip;
template <class T>
constexpr int64_t band_depth = 1792 / sizeof(T);

// Copies a few columns of a column-major `b` into a panel, and prefetches as many of the next columns.
template <class T>
void transpose_columns(Matrix<T> b, int64_t depth, int64_t columns, T* packed) {
  static const MoveLoop move = move_loop(dtype_of<T>());
  constexpr int64_t piece = 4 * line<T>;
  for (int64_t k = 0; k < depth; k += piece) {
    const int64_t count = std::min(piece, depth - k);
    for (int64_t j = columns; j < 2 * columns; ++j) {
      for (int64_t i = k; i < k + count; i += line<T>) hwy::Prefetch(b.at(i, j));
    }
    move(b.at(k), b.strides, packed + k * panel<T>, {panel<T>, 1}, count, columns);
  }
}

// Each packed panel is row-major. The last panel is padded with zeros to whole vectors.
template <class T>
void pack_panels(Matrix<T> b, int64_t depth, int64_t columns, T* packed) {
  const int64_t whole = b.strides.column == 1 ? columns / panel<T> * panel<T> : 0;
  for (int64_t k = 0; k < depth && whole > 0; ++k) {
    const T* row = b.at(k);
    for (int64_t j = 0; j < whole; j += panel<T>) {
      HWY_UNROLL(4)
      for (int64_t i = 0; i < panel<T>; i += lanes<T>) {
        if (i % line<T> == 0) hwy::Prefetch(row + 4 * b.strides.row + j + i);
        hn::StoreU(hn::LoadU(d<T>, row + j + i), d<T>, packed + j * depth + k * panel<T> + i);
      }
    }
  }
  // Long columns are read a few at a time, which the hardware prefetcher can follow.
  const int64_t width = b.strides.column == 1 || depth > 64 ? lanes<T> : panel<T>;
  for (int64_t j = whole; j < columns; j += width) {
    T* to = packed + j / panel<T> * panel<T> * depth + j % panel<T>;
    const int64_t count = std::min(width, columns - j), full = count / lanes<T> * lanes<T>;
    if (b.strides.column == 1) {
      for (int64_t k = 0; k < depth; ++k) hn::StoreU(hn::LoadN(d<T>, b.at(k, j), count), d<T>, to + k * panel<T>);
    } else {
      for (int64_t k = 0; k < depth && full < count; ++k) hn::StoreU(hn::Zero(d<T>), d<T>, to + k * panel<T> + full);
      transpose_columns(b.from(0, j), depth, count, to);
    }
  }
}

// Packs a band of a column-major `a`. Each packed strip is column-major too.
template <class T>
void pack_band(Matrix<T> a, int64_t rows, int64_t depth, T* packed) {
  const int64_t whole = rows / strip * strip;
  for (int64_t k = 0; k < depth; ++k, packed += strip) {
    const T* column = a.first + k * a.strides.column;
    for (int64_t i = 0; i <= band; i += line<T>) hwy::Prefetch(column + 8 * a.strides.column + i);
    for (int64_t i = 0; i < whole; i += strip) std::memcpy(packed + i * depth, column + i, strip * sizeof(T));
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
template <class T>
Method method_for(const Product<T>& p) {
  const bool packs_a = p.a.strides.column > (p.depth > 128 ? std::min(wide<T>, 12 * line<T>) : 12 * line<T>);
  const bool b_by_rows = p.b.strides.column == 1, b_is_wide = p.b.strides.row > wide<T>;
  const int64_t chain = even_part(p.depth, p.chain);
  const bool packs_b = !b_by_rows || (b_is_wide && p.rows > band);
  // A block that only a single strip reads is kept small enough for the L1 cache.
  if (p.rows <= strip) return {chain, chain, panel<T>, packs_a, packs_b};

  // Deeper blocks pass over `c` less often, but are narrower. That pays only while `a` stays in the cache too, or while
  // a packed `a` serves all the columns.
  const int64_t panels = parts_of(p.columns, panel<T>);
  const int64_t deepest = packs_a ? std::clamp(largest_block<T>() / (panels * panel<T>), chain, band_depth<T>)
                                  : std::clamp(largest_block<T>() / p.rows, usual_depth<T>, most_depth<T>);
  const int64_t depth = chain * even_part(parts_of(p.depth, chain), deepest / chain);
  // `a` is packed again for each block of columns, which makes a somewhat larger block worth its cost.
  const int64_t most_panels = (packs_a ? largest_block<T>() : block_size<T>()) / depth / panel<T>;
  const bool fetches_a = p.a.strides.column == 1 && p.rows * depth > block_size<T>();
  return {chain, depth, panel<T> * even_part(panels, most_panels), packs_a, packs_b, fetches_a};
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
  std::array<Terms, most_depth<float> / 32> terms_;
};

// The columns and the terms that some rows of a product need.
struct Extent {
  int64_t columns, begin, end;
};

template <class T>
Extent extent_of(const Product<T>& p, int64_t row, int64_t rows) {
  const int64_t top = std::max<int64_t>(row + p.triangle.offset, 0);
  const int64_t bottom = std::max<int64_t>(row + rows + p.triangle.offset, 0);
  return {p.triangle.kind == Triangle::lower_c ? std::min(parts_of(bottom, lanes<T>) * lanes<T>, p.columns) : p.columns,
          p.triangle.kind == Triangle::upper_a ? std::min(top, p.depth) : 0,
          p.triangle.kind == Triangle::lower_a ? std::min(bottom, p.depth) : p.depth};
}

template <class T>
Addend<T> addend_at(Matrix<T> matrix, int64_t row, int64_t column) {
  return {matrix.first ? matrix.at(row, column) : nullptr, matrix.strides.row == 0};
}

// Multiplies one block, and adds `earlier`, which is the sum of the blocks before it.
template <class T>
void multiply_block(const Product<T>& block, Matrix<T> earlier, const Method& method, T* scratch) {
  // Even if `b` is read in place, its last panel is packed if that panel ends in a partial vector.
  const bool has_whole_vectors = method.b_panel > 0 || block.columns % lanes<T> == 0;
  const int64_t unpacked = method.packs_b ? 0 : has_whole_vectors ? block.columns : block.columns / panel<T> * panel<T>;
  T* panels = method.packs_a ? scratch + band * block.depth : scratch;
  if (unpacked < block.columns) pack_panels(block.b.from(0, unpacked), block.depth, block.columns - unpacked, panels);

  const auto [a_stride, a_step] = method.packs_a ? MatrixStrides{1, strip} : block.a.strides;
  Chains as_it_lies(method.chain, a_step, block.b.strides.row), as_packed(method.chain, a_step, panel<T>);
  Strip rows;
  for (int64_t i = 0; i < strip; ++i) {
    rows.a[i] = i * a_stride;
    rows.c[i] = i * block.c.strides.row;
  }
  const int64_t height = method.packs_a ? strip : even_part(block.rows, strip);
  Tile<T> tile{.strip = &rows, .a_step = a_step, .scale = block.scale, .a_ahead = height * a_stride};
  if (method.fetches_a) tile.a_run = line<T> * parts_of(block.depth, line<T> * parts_of(block.columns, panel<T>));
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
      tile.b_panel = is_packed ? panel<T> * block.depth : std::max(method.b_panel, panel<T>);
      tile.terms = (is_packed ? as_packed : as_it_lies).between(begin, end);
      tile.b = is_packed ? panels + (j - unpacked) * block.depth : block.b.at(0, j);
      tile.b_step = is_packed ? panel<T> : block.b.strides.row;
      tile.b_ahead = 8 * tile.b_step;
      tile.c = block.c.at(i, j);
      tile.before = addend_at(earlier, i, j);
      tile.after = addend_at(block.addend, i, j);
      multiply_tile(tile);
    }
  }
}

// The addend is added last where possible, so that a large addend is rounded only once.
template <class T>
void multiply_blocks(const Product<T>& p, const Method& method, T* scratch) {
  const bool accumulates = p.addend.first == p.c.first;
  for (int64_t j = 0; j < p.columns; j += method.columns) {
    const Matrix<T> b =
        method.b_panel > 0 ? Matrix<T>::over(p.b.first + j / panel<T> * method.b_panel, panel<T>) : p.b.from(0, j);
    const Matrix<T> c = p.c.from(0, j);
    for (int64_t k = 0; k < p.depth; k += method.depth) {
      const bool adds = p.addend.first && !accumulates && k + method.depth >= p.depth;
      const Product<T> block{p.rows,
                             std::min(method.columns, p.columns - j),
                             std::min(method.depth, p.depth - k),
                             p.a.from(0, k),
                             b.from(k),
                             c,
                             adds ? p.addend.from(0, j) : Matrix<T>{},
                             p.scale,
                             p.chain,
                             {p.triangle.kind, p.triangle.offset - (p.triangle.kind == Triangle::lower_c ? j : k)}};
      multiply_block(block, k > 0 || accumulates ? c : Matrix<T>{}, method, scratch);
    }
  }
}

// For a few rows, with a row-major `a` and a column-major `b`. Nothing is packed.
template <class T>
void multiply_by_dots(const Product<T>& p) {
  for (int64_t j = 0; j < p.columns; j += dot_columns) {
    for (int64_t i = 0; i < p.rows; i += dot_rows) {
      const int64_t rows = std::min(dot_rows, p.rows - i), columns = std::min(dot_columns, p.columns - j);
      const Dots<T> dots = dot_products<T>({rows, columns, p.depth, p.a.from(i), p.b.from(0, j)});
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = 0; column < columns; ++column) {
          const T addend = p.addend.first ? *p.addend.at(i + row, j + column) : 0;
          *p.c.at(i + row, j + column) = p.scale * dots[row][column] + addend;
        }
      }
    }
  }
}

// Adds the `Count` terms from `k` on to the sums of a single row.
template <int Count, class T>
HWY_INLINE void add_rows(const Product<T> p, int64_t k, T* sums) {
  Vector<T> factors[Count];
  for (int i = 0; i < Count; ++i) factors[i] = hn::Set(d<T>, *p.a.at(0, k + i));
  for_each_vector(d<T>, 0, p.columns, [&](auto part) HWY_ATTR {
    Vector<T> sum = factors[0] * part.load(p.b.at(k));
    HWY_UNROLL(8)
    for (int i = 1; i < Count; ++i) sum = hn::MulAdd(factors[i], part.load(p.b.at(k + i)), sum);
    part.store(part.load(sums) + sum, sums);
  });
}

// A product with one row is limited by how fast `b` comes from memory. Reading a few rows of `b` at a time is fastest.
template <class T>
HWY_FLATTEN void multiply_one_row(const Product<T>& p) {
  constexpr int64_t together = 8, run = 64 * together, most_columns = 4096;
  HWY_ALIGN T sums[most_columns];
  for (int64_t j = 0; j < p.columns; j += most_columns) {
    const Product<T> part{1, std::min(most_columns, p.columns - j), p.depth, p.a, p.b.from(0, j)};
    T* c = p.c.at(0, j);
    const T* earlier = p.addend.first ? p.addend.at(0, j) : nullptr;
    for (int64_t k = 0; k < p.depth; earlier = c) {
      std::fill_n(sums, part.columns, T{0});
      const int64_t end = std::min(k + run, p.depth);
      for (; k + together <= end; k += together) add_rows<together>(part, k, sums);
      for (; k < end; ++k) add_rows<1>(part, k, sums);
      for_each_vector(d<T>, 0, part.columns, [&](auto some) HWY_ATTR {
        some.store(hn::MulAdd(some.load(sums), hn::Set(d<T>, p.scale), earlier ? some.load(earlier) : hn::Zero(d<T>)),
                   c);
      });
    }
  }
}

template <class T>
void multiply(const Product<T>& p, T* scratch) {
  // A panel of one cache line is so slow to fetch that a few rows are faster one by one.
  if (p.rows <= (panel<T> > line<T> ? 1 : 3) && p.b.strides.column == 1 && p.columns > 4 * line<T>) {
    for (int64_t i = 0; i < p.rows; ++i) {
      multiply_one_row<T>({1, p.columns, p.depth, p.a.from(i), p.b, p.c.from(i),
                           p.addend.first ? p.addend.from(i) : Matrix<T>{}, p.scale});
    }
    return;
  }
  if (p.a.strides.column != 1 || p.b.strides.row != 1 || !p.suits_dots()) {
    return multiply_blocks(p, method_for(p), scratch);
  }
  multiply_by_dots(p.rows <= p.columns ? p : p.transposed());
}

// For a packed `b`. If the rows are few, a block of `b` is small enough for the L1 cache.
template <class T>
void multiply_packed(const Product<T>& p) {
  const int64_t chain = even_part(p.depth, p.chain);
  const int64_t depth = chain * even_part(parts_of(p.depth, chain), most_depth<T> / chain);
  const int64_t panels = std::max<int64_t>((p.rows <= band ? 256 * line<T> : block_size<T>()) / (depth * panel<T>), 1);
  multiply_blocks(p, {.chain = chain, .depth = depth, .columns = panels * panel<T>, .b_panel = p.depth * panel<T>},
                  static_cast<T*>(nullptr));
}

template <class T>
int64_t scratch_size(const Product<T>& p) {
  const bool may_pack_a = p.a.strides.column != 1;
  const int64_t most = p.rows <= strip ? panel<T> * longest_chain : may_pack_a ? largest_block<T>() : block_size<T>();
  return (may_pack_a ? band * std::min(p.depth, band_depth<T>) : 0) +
         std::min(most, parts_of(p.columns, panel<T>) * panel<T> * std::min(p.depth, most_depth<T>));
}

}  // namespace

template <class T>
MatmulLoop<T> loop_for() {
  return {multiply<T>, pack_panels<T>,  multiply_packed<T>,     multiply_tile<T>,       strip,
          panel<T>,    block_size<T>(), HWY_TARGET == HWY_AVX2, HWY_TARGET != HWY_SSE2, scratch_size<T>};
}

std::tuple<MatmulLoop<float>, MatmulLoop<double>> find_matmul_loops() {
  return {loop_for<float>(), loop_for<double>()};
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_matmul_loops);

template <class T>
MatmulLoop<T> matmul_loop() {
  return std::get<MatmulLoop<T>>(HWY_DYNAMIC_DISPATCH(find_matmul_loops)());
}
template MatmulLoop<float> matmul_loop();
template MatmulLoop<double> matmul_loop();

}  // namespace reel::cpu
#endif
