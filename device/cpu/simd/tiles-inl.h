// The innermost loops of products and convolutions. Each keeps a tile of the result in registers.

// Highway includes this file once for each instruction set.
#if defined(REEL_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_TILES_INL_H
#undef REEL_TILES_INL_H
#else
#define REEL_TILES_INL_H
#endif

#include <algorithm>
#include <array>
#include <utility>

#include "reel/device/cpu/simd/lanes-inl.h"
#include "reel/device/cpu/simd/matmul_loop.h"

#include <hwy/cache_control.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Tag<T>>;
template <class T>
constexpr Tag<T> d;

// The elements of a vector, and of a cache line.
template <class T>
constexpr int64_t lanes = hn::MaxLanes(d<T>);
template <class T>
constexpr int64_t line = 64 / sizeof(T);

// A tile's sums, one row of its panel and one element of `a` fit in the 16 or 32 vector registers.
constexpr int panel_vectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
constexpr int64_t strip = Strip::most_rows;
template <class T>
constexpr int64_t panel = panel_vectors * lanes<T>;
template <class T>
constexpr int64_t usual_b_ahead = 8 * panel<T>;
constexpr int64_t dot_rows = 4, dot_columns = HWY_TARGET == HWY_AVX3 ? 4 : 3;

// Calls `body(i, j)` for each element of a tile. The loops are fully unrolled, so that the tile can stay in registers.
template <int Rows, int Columns>
HWY_INLINE void for_each_place(const auto& body) {
  HWY_UNROLL(6)
  for (int i = 0; i < Rows; ++i) {
    HWY_UNROLL(4)
    for (int j = 0; j < Columns; ++j) body(i, j);
  }
}

// Most of the work is in whole panels of a packed `b`, with an `a` that is row-major or packed. Those two forms find
// their addresses at constant distances, so their loops hold little but the arithmetic. That matters most when another
// hardware thread shares the core.
enum class Form : uint8_t { row_major_a, packed_a, any };

template <class T, Form F, int Rows, int Vectors>
HWY_INLINE void add_terms(const Tile<T>& tile, const T* b, const Terms& terms, Vector<T> (&sums)[Rows][Vectors]) {
  const T* a[Rows];
  HWY_UNROLL(6)
  for (int i = 0; i < Rows; ++i) a[i] = tile.a + tile.strip->a[i] + terms.a;
  b += terms.b;
  const int64_t a_step = F == Form::any ? tile.a_step : F == Form::packed_a ? strip : 1;
  const int64_t b_step = F == Form::any ? tile.b_step : panel<T>,
                ahead = F == Form::any ? tile.b_ahead : usual_b_ahead<T>;
  HWY_UNROLL(4)
  for (int64_t left = terms.depth, k = 0; left > 0; --left, k += a_step, b += b_step) {
    Vector<T> row[Vectors];
    HWY_UNROLL(4)
    for (int j = 0; j < Vectors; ++j) {
      if (j * lanes<T> % line<T> == 0) hwy::Prefetch(b + ahead + j * lanes<T>);
      row[j] = hn::LoadU(d<T>, b + j * lanes<T>);
    }
    for_each_place<Rows, Vectors>(
        [&](int i, int j) HWY_ATTR { sums[i][j] = hn::MulAdd(hn::Set(d<T>, a[i][k]), row[j], sums[i][j]); });
  }
}

// Calls `body(i, j, lanes)`. Only the last vector of a row can be partial.
template <class T, Form F, int Rows, int Vectors>
HWY_INLINE void for_each_vector_of(int64_t columns, const auto& body) {
  constexpr int last = Vectors - 1;
  const auto rest = static_cast<size_t>(columns - last * lanes<T>);
  for_each_place<Rows, last>([&](int i, int j) HWY_ATTR { body(i, j, Lanes<Tag<T>, true>{j * lanes<T>}); });
  if (F != Form::any || rest >= lanes<T>) {
    for_each_place<Rows, 1>([&](int i, int) HWY_ATTR { body(i, last, Lanes<Tag<T>, true>{last * lanes<T>}); });
  } else {
    for_each_place<Rows, 1>([&](int i, int) HWY_ATTR { body(i, last, Lanes<Tag<T>, false>{last * lanes<T>, rest}); });
  }
}

// Computes the tile that starts at `column`.
template <class T, Form F, int Rows, int Vectors>
HWY_INLINE void sized_tile(const Tile<T>& tile, const T* b, int64_t column) {
  const int64_t* starts = tile.strip->c.data();
  Vector<T> sums[Rows][Vectors];
  for_each_place<Rows, Vectors>([&](int i, int j) HWY_ATTR {
    if (j * lanes<T> % line<T> == 0) hwy::Prefetch(tile.c + column + starts[i] + j * lanes<T>);
    if (j == 0) hwy::Prefetch(tile.c + column + starts[i] + Vectors * lanes<T> - 1);
    sums[i][j] = hn::Zero(d<T>);
  });

  HWY_ALIGN T earlier[lanes<T> * Rows * Vectors];  // The total of the chains that have ended.
  asm("" : : "r"(earlier) : "memory");             // Otherwise the compiler lets it compete for registers.
  bool has_earlier = false;
  for (const Terms *terms = tile.terms.data(), *end = terms + tile.terms.size();;) {
    do add_terms<T, F>(tile, b, *terms++, sums);
    while (terms != end && !terms->starts_chain);
    if (has_earlier) {
      for_each_place<Rows, Vectors>(
          [&](int i, int j) HWY_ATTR { sums[i][j] += hn::Load(d<T>, earlier + (i * Vectors + j) * lanes<T>); });
    }
    if (terms == end) break;
    for_each_place<Rows, Vectors>([&](int i, int j) HWY_ATTR {
      hn::Store(sums[i][j], d<T>, earlier + (i * Vectors + j) * lanes<T>);
      sums[i][j] = hn::Zero(d<T>);
    });
    has_earlier = true;
  }

  if (tile.scale != 1) {
    for_each_place<Rows, Vectors>([&](int i, int j) HWY_ATTR { sums[i][j] *= hn::Set(d<T>, tile.scale); });
  }
  HWY_UNROLL(1)
  for (const Addend<T>* addend : {&tile.before, &tile.after}) {
    if (!addend->first) continue;
    const int64_t moves = addend->repeats ? 0 : 1;
    for_each_vector_of<T, F, Rows, Vectors>(tile.columns - column, [&](int i, int j, auto part) HWY_ATTR {
      sums[i][j] += part.load(addend->first + column + moves * starts[i]);
    });
  }
  T* c[Rows];
  HWY_UNROLL(6)
  for (int i = 0; i < Rows; ++i) c[i] = tile.c + column + starts[i];
  for_each_vector_of<T, F, Rows, Vectors>(tile.columns - column,
                                          [&](int i, int j, auto part) HWY_ATTR { part.store(sums[i][j], c[i]); });
}

// Computes the tiles of the panels from `begin` to `end`.
template <class T, Form F, int Rows, int Vectors = panel_vectors>
HWY_FLATTEN void sized_tiles(const Tile<T>& tile, int64_t begin, int64_t end) {
  for (int64_t j = begin; j < end; ++j) {
    for (int64_t k = j * tile.a_run; k < (j + 1) * tile.a_run; k += line<T>) {
      HWY_UNROLL(6)
      for (int i = 0; i < Rows; ++i) __builtin_prefetch(tile.a + tile.a_ahead + k + tile.strip->a[i], 0, 2);
    }
    sized_tile<T, F, Rows, Vectors>(tile, tile.b + j * tile.b_panel, j * panel<T>);
  }
}

template <class T, int... I>
constexpr auto tile_table(std::integer_sequence<int, I...> /*tiles*/) {
  return std::array{&sized_tiles<T, Form::any, I / panel_vectors + 1, I % panel_vectors + 1>...};
}

template <class T>
void multiply_tile(const Tile<T>& tile) {
  static constexpr auto table = tile_table<T>(std::make_integer_sequence<int, strip * panel_vectors>());
  const int64_t rows = tile.strip->rows, whole = tile.columns / panel<T>, rest = tile.columns % panel<T>;
  const auto* by_width = &table[(rows - 1) * panel_vectors];
  auto* for_whole = by_width[panel_vectors - 1];
  if (tile.b_step == panel<T> && tile.b_ahead == usual_b_ahead<T>) {
    if (rows == strip && tile.a_step == 1) for_whole = sized_tiles<T, Form::row_major_a, strip>;
    if (rows == strip - 1 && tile.a_step == 1) for_whole = sized_tiles<T, Form::row_major_a, strip - 1>;
    if (rows == strip && tile.a_step == strip) for_whole = sized_tiles<T, Form::packed_a, strip>;
  }
  if (whole > 0) for_whole(tile, 0, whole);
  if (rest > 0) by_width[(rest - 1) / lanes<T>](tile, whole, whole + 1);
}

template <class T>
using Dots = std::array<std::array<T, dot_columns>, dot_rows>;

// Each lane adds up its own chain of terms. Columns past the last one repeat the last column.
template <class T, int Rows, int Columns = dot_columns>
HWY_FLATTEN Dots<T> sized_dots(const Product<T>& p) {
  const T *a[Rows], *b[Columns];
  for_each_place<Rows, Columns>([&](int i, int j) HWY_ATTR {
    a[i] = p.a.at(i);
    b[j] = p.b.at(0, std::min<int64_t>(j, p.columns - 1));
  });
  Dots<T> dots{};
  for (int64_t k = 0; k < p.depth; k += longest_chain * lanes<T>) {
    Vector<T> sums[Rows][Columns];
    for_each_place<Rows, Columns>([&](int i, int j) HWY_ATTR { sums[i][j] = hn::Zero(d<T>); });
    for_each_vector(d<T>, k, std::min(k + longest_chain * lanes<T>, p.depth), [&](auto part) HWY_ATTR {
      for_each_place<Rows, Columns>(
          [&](int i, int j) HWY_ATTR { sums[i][j] = hn::MulAdd(part.load(a[i]), part.load(b[j]), sums[i][j]); });
    });
    for_each_place<Rows, Columns>([&](int i, int j) HWY_ATTR { dots[i][j] += hn::ReduceSum(d<T>, sums[i][j]); });
  }
  return dots;
}

/// Returns a * b, for a row-major `a` and a column-major `b`.
template <class T>
Dots<T> dot_products(const Product<T>& p) {
  static constexpr std::array table{&sized_dots<T, 1>, &sized_dots<T, 2>, &sized_dots<T, 3>, &sized_dots<T, 4>};
  return p.rows == 1 && p.columns == 1 ? sized_dots<T, 1, 1>(p) : table[p.rows - 1](p);
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
