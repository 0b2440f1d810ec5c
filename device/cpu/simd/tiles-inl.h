// The innermost loops of f32 products and convolutions. Each keeps a tile of the result in registers.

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

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
constexpr Tag d;
constexpr int64_t lanes = hn::MaxLanes(d), line = 16;  // The floats of a vector, and of a cache line.

// A tile's sums, one row of its panel and one element of `a` fit in the 16 or 32 vector registers.
constexpr int panel_vectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
constexpr int64_t strip = Strip::most_rows, panel = panel_vectors * lanes;
constexpr int64_t usual_b_ahead = 8 * panel;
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

template <Form F, int Rows, int Vectors>
HWY_INLINE void add_terms(const Tile& tile, const float* b, const Terms& terms, Vector (&sums)[Rows][Vectors]) {
  const float* a[Rows];
  HWY_UNROLL(6)
  for (int i = 0; i < Rows; ++i) a[i] = tile.a + tile.strip->a[i] + terms.a;
  b += terms.b;
  const int64_t a_step = F == Form::any ? tile.a_step : F == Form::packed_a ? strip : 1;
  const int64_t b_step = F == Form::any ? tile.b_step : panel, ahead = F == Form::any ? tile.b_ahead : usual_b_ahead;
  HWY_UNROLL(4)
  for (int64_t left = terms.depth, k = 0; left > 0; --left, k += a_step, b += b_step) {
    Vector row[Vectors];
    HWY_UNROLL(4)
    for (int j = 0; j < Vectors; ++j) {
      if (j * lanes % line == 0) hwy::Prefetch(b + ahead + j * lanes);
      row[j] = hn::LoadU(d, b + j * lanes);
    }
    for_each_place<Rows, Vectors>([&](int i, int j)
                                      HWY_ATTR { sums[i][j] = hn::MulAdd(hn::Set(d, a[i][k]), row[j], sums[i][j]); });
  }
}

// Calls `body(i, j, lanes)`. Only the last vector of a row can be partial.
template <Form F, int Rows, int Vectors>
HWY_INLINE void for_each_vector_of(int64_t columns, const auto& body) {
  constexpr int last = Vectors - 1;
  const auto rest = static_cast<size_t>(columns - last * lanes);
  for_each_place<Rows, last>([&](int i, int j) HWY_ATTR { body(i, j, Lanes<Tag, true>{j * lanes}); });
  if (F != Form::any || rest >= lanes) {
    for_each_place<Rows, 1>([&](int i, int) HWY_ATTR { body(i, last, Lanes<Tag, true>{last * lanes}); });
  } else {
    for_each_place<Rows, 1>([&](int i, int) HWY_ATTR { body(i, last, Lanes<Tag, false>{last * lanes, rest}); });
  }
}

// Computes the tile that starts at `column`.
template <Form F, int Rows, int Vectors>
HWY_INLINE void sized_tile(const Tile& tile, const float* b, int64_t column) {
  const int64_t* starts = tile.strip->c.data();
  Vector sums[Rows][Vectors];
  for_each_place<Rows, Vectors>([&](int i, int j) HWY_ATTR {
    if (j * lanes % line == 0) hwy::Prefetch(tile.c + column + starts[i] + j * lanes);
    if (j == 0) hwy::Prefetch(tile.c + column + starts[i] + Vectors * lanes - 1);
    sums[i][j] = hn::Zero(d);
  });

  HWY_ALIGN float earlier[lanes * Rows * Vectors];  // The total of the chains that have ended.
  asm("" : : "r"(earlier) : "memory");              // Otherwise the compiler lets it compete for registers.
  bool has_earlier = false;
  for (const Terms *terms = tile.terms.data(), *end = terms + tile.terms.size();;) {
    do add_terms<F>(tile, b, *terms++, sums);
    while (terms != end && !terms->starts_chain);
    if (has_earlier) {
      for_each_place<Rows, Vectors>([&](int i, int j)
                                        HWY_ATTR { sums[i][j] += hn::Load(d, earlier + (i * Vectors + j) * lanes); });
    }
    if (terms == end) break;
    for_each_place<Rows, Vectors>([&](int i, int j) HWY_ATTR {
      hn::Store(sums[i][j], d, earlier + (i * Vectors + j) * lanes);
      sums[i][j] = hn::Zero(d);
    });
    has_earlier = true;
  }

  if (tile.scale != 1) {
    for_each_place<Rows, Vectors>([&](int i, int j) HWY_ATTR { sums[i][j] *= hn::Set(d, tile.scale); });
  }
  HWY_UNROLL(1)
  for (const Addend* addend : {&tile.before, &tile.after}) {
    if (!addend->first) continue;
    const int64_t moves = addend->repeats ? 0 : 1;
    for_each_vector_of<F, Rows, Vectors>(tile.columns - column, [&](int i, int j, auto part) HWY_ATTR {
      sums[i][j] += part.load(addend->first + column + moves * starts[i]);
    });
  }
  float* c[Rows];
  HWY_UNROLL(6)
  for (int i = 0; i < Rows; ++i) c[i] = tile.c + column + starts[i];
  for_each_vector_of<F, Rows, Vectors>(tile.columns - column,
                                       [&](int i, int j, auto part) HWY_ATTR { part.store(sums[i][j], c[i]); });
}

// Computes the tiles of the panels from `begin` to `end`.
template <Form F, int Rows, int Vectors = panel_vectors>
HWY_FLATTEN void sized_tiles(const Tile& tile, int64_t begin, int64_t end) {
  for (int64_t j = begin; j < end; ++j) {
    for (int64_t k = j * tile.a_run; k < (j + 1) * tile.a_run; k += line) {
      HWY_UNROLL(6)
      for (int i = 0; i < Rows; ++i) __builtin_prefetch(tile.a + tile.a_ahead + k + tile.strip->a[i], 0, 2);
    }
    sized_tile<F, Rows, Vectors>(tile, tile.b + j * tile.b_panel, j * panel);
  }
}

template <int... I>
constexpr auto tile_table(std::integer_sequence<int, I...> /*tiles*/) {
  return std::array{&sized_tiles<Form::any, I / panel_vectors + 1, I % panel_vectors + 1>...};
}

inline void multiply_tile(const Tile& tile) {
  static constexpr auto table = tile_table(std::make_integer_sequence<int, strip * panel_vectors>());
  const int64_t rows = tile.strip->rows, whole = tile.columns / panel, rest = tile.columns % panel;
  const auto* by_width = &table[(rows - 1) * panel_vectors];
  auto* for_whole = by_width[panel_vectors - 1];
  if (tile.b_step == panel && tile.b_ahead == usual_b_ahead) {
    if (rows == strip && tile.a_step == 1) for_whole = sized_tiles<Form::row_major_a, strip>;
    if (rows == strip - 1 && tile.a_step == 1) for_whole = sized_tiles<Form::row_major_a, strip - 1>;
    if (rows == strip && tile.a_step == strip) for_whole = sized_tiles<Form::packed_a, strip>;
  }
  if (whole > 0) for_whole(tile, 0, whole);
  if (rest > 0) by_width[(rest - 1) / lanes](tile, whole, whole + 1);
}

using Dots = std::array<std::array<float, dot_columns>, dot_rows>;

// Each lane adds up its own chain of terms. Columns past the last one repeat the last column.
template <int Rows>
HWY_FLATTEN Dots sized_dots(const Product& p) {
  const float *a[Rows], *b[dot_columns];
  for_each_place<Rows, dot_columns>([&](int i, int j) HWY_ATTR {
    a[i] = p.a.at(i);
    b[j] = p.b.at(0, std::min<int64_t>(j, p.columns - 1));
  });
  Dots dots{};
  for (int64_t k = 0; k < p.depth; k += longest_chain * lanes) {
    Vector sums[Rows][dot_columns];
    for_each_place<Rows, dot_columns>([&](int i, int j) HWY_ATTR { sums[i][j] = hn::Zero(d); });
    for_each_vector(d, k, std::min(k + longest_chain * lanes, p.depth), [&](auto part) HWY_ATTR {
      for_each_place<Rows, dot_columns>(
          [&](int i, int j) HWY_ATTR { sums[i][j] = hn::MulAdd(part.load(a[i]), part.load(b[j]), sums[i][j]); });
    });
    for_each_place<Rows, dot_columns>([&](int i, int j) HWY_ATTR { dots[i][j] += hn::ReduceSum(d, sums[i][j]); });
  }
  return dots;
}

/// Returns a * b, for a row-major `a` and a column-major `b`.
inline Dots dot_products(const Product& p) {
  static constexpr std::array table{&sized_dots<1>, &sized_dots<2>, &sized_dots<3>, &sized_dots<4>};
  return table[p.rows - 1](p);
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
