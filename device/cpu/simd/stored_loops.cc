// With a few vectors, the speed is that of memory. So each element is read once, and is converted in registers.

#include "reel/device/cpu/simd/stored_loops.h"

#include <algorithm>
#include <array>

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/stored_loops.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

using Floats = Vector<float>;
using Words = Vector<uint32_t>;
constexpr Tag<float> floats;
constexpr Tag<uint32_t> words;
constexpr int64_t width = lanes<float>;

HWY_INLINE void fetch_ahead(const void* address) { __builtin_prefetch(static_cast<const char*>(address) + 1024); }

template <class Element>
struct Plain {
  static int64_t arranged_size(int64_t size) { return parts_of(size, width) * width; }
  static void arrange(const float* vector, int64_t size, float* arranged) {
    std::fill(std::copy_n(vector, size, arranged), arranged + arranged_size(size), 0.0F);
  }

  template <bool Whole>
  HWY_INLINE static Floats load(const StoredMatrix& m, int64_t row, Lanes<Tag<float>, Whole> at) {
    const Element* elements = static_cast<const Element*>(m.first) + row * m.row_stride;
    fetch_ahead(elements + at.start);
    return at.load(elements);
  }

  static int64_t steps(const StoredMatrix& m) { return m.columns; }

  template <int Vectors, int Rows>
  HWY_INLINE static void add(const StoredMatrix& m, const int64_t* rows, auto at, const float* x, int64_t x_stride,
                             Floats (&sums)[Vectors][Rows]) {
    HWY_UNROLL(4)
    for (int j = 0; j < Rows; ++j) {
      const Floats elements = load(m, rows[j], at);
      HWY_UNROLL(4)
      for (int i = 0; i < Vectors; ++i) {
        sums[i][j] = hn::MulAdd(elements, hn::Load(floats, x + i * x_stride + at.start), sums[i][j]);
      }
    }
  }
};

// In `add`, each lane takes one word. It masks the codes out where they lie, without shifting each down, so the
// arranged vector divides its elements by the codes' place values. The step multiplies the word's sum, and the lowest
// value multiplies the sum of the word's elements of the vector.
template <int Bits>
struct Codes {
  static constexpr int per_word = 32 / Bits, per_half = per_word / 2;
  static constexpr uint32_t mask = (1U << Bits) - 1;

  static int64_t arranged_size(int64_t size) { return parts_of(size, per_word * width) * (per_word + 1) * width; }
  static void arrange(const float* vector, int64_t size, float* arranged) {
    for (int64_t start = 0; start < size; start += per_word * width, arranged += (per_word + 1) * width) {
      const auto places =
          hn::Iota(hn::RebindToSigned<Tag<float>>(), 0) * hn::Set(hn::RebindToSigned<Tag<float>>(), per_word);
      HWY_ALIGN float padded[per_word * width]{};
      std::copy_n(vector + start, std::min(size - start, per_word * width), padded);
      Floats sum = hn::Zero(floats);
      for (int i = 0; i < per_word; ++i) {
        const Floats elements = hn::GatherIndex(floats, padded + i, places);
        hn::Store(elements * hn::Set(floats, 1.0F / static_cast<float>(1U << (i % per_half * Bits))), floats,
                  arranged + i * width);
        sum += elements;
      }
      hn::Store(sum, floats, arranged + per_word * width);
    }
  }

  HWY_INLINE static Floats as_numbers(Words codes) {
    return hn::ConvertTo(floats, hn::BitCast(hn::RebindToSigned<Tag<float>>(), codes));
  }
  HWY_INLINE static Floats step_in(Words ranges) { return hn::BitCast(floats, hn::ShiftLeft<16>(ranges)); }
  HWY_INLINE static Floats lowest_in(Words ranges) { return hn::BitCast(floats, ranges & hn::Set(words, 0xFFFF0000)); }
  static const uint32_t* words_of(const StoredMatrix& m, int64_t row) {
    return static_cast<const uint32_t*>(m.first) + row * m.row_stride;
  }

  // A vector lies within one group, and groups are whole.
  HWY_INLINE static Floats load(const StoredMatrix& m, int64_t row, auto at) {
    const auto start = static_cast<uint64_t>(at.start);
    const uint32_t* first = words_of(m, row) + start / per_word;
    fetch_ahead(first);
    const Words bits = hn::Iota(words, width < per_word ? start % per_word : 0) * hn::Set(words, Bits);
    constexpr hn::CappedTag<uint32_t, std::max<int64_t>(width / per_word, 1)> few;
    const Words spread = hn::TableLookupLanes(hn::ResizeBitCast(words, hn::LoadU(few, first)),
                                              hn::IndicesFromVec(words, hn::ShiftRight<5>(bits)));
    uint32_t range = 0;
    hwy::CopyBytes<sizeof range>(m.ranges + row * m.groups + (start >> m.group_shift), &range);
    const Floats codes = as_numbers((spread >> (bits & hn::Set(words, 31))) & hn::Set(words, mask));
    return hn::MulAdd(codes, step_in(hn::Set(words, range)), lowest_in(hn::Set(words, range)));
  }

  static int64_t steps(const StoredMatrix& m) { return parts_of(m.columns, per_word); }

  template <int Vectors, int Rows, bool Whole>
  HWY_INLINE static void add(const StoredMatrix& m, const int64_t* rows, Lanes<Tag<float>, Whole> at, const float* x,
                             int64_t x_stride, Floats (&sums)[Vectors][Rows]) {
    const int64_t group = at.start * per_word >> m.group_shift;
    const auto groups = static_cast<size_t>(std::min(m.groups - group, width));
    const auto group_of_lane =
        hn::IndicesFromVec(words, hn::ShiftRightSame(hn::Iota(words, 0) * hn::Set(words, per_word), m.group_shift));
    x += at.start * (per_word + 1);
    HWY_UNROLL(4)
    for (int j = 0; j < Rows; ++j) {
      const uint32_t* ranges_at = m.ranges + rows[j] * m.groups + group;
      fetch_ahead(words_of(m, rows[j]) + at.start);
      __builtin_prefetch(ranges_at + 64);
      const Words lower = Lanes<Tag<uint32_t>, Whole>{at.start, at.count}.load(words_of(m, rows[j]));
      const Words upper = hn::ShiftRight<16>(lower);
      Floats parts[Vectors];
      HWY_UNROLL(8)
      for (int k = 0; k < per_word; ++k) {
        const Floats codes = as_numbers((k < per_half ? lower : upper) & hn::Set(words, mask << (k % per_half * Bits)));
        HWY_UNROLL(4)
        for (int i = 0; i < Vectors; ++i) {
          const Floats elements = hn::Load(floats, x + i * x_stride + k * width);
          parts[i] = k == 0 ? codes * elements : hn::MulAdd(codes, elements, parts[i]);
        }
      }
      const Words ranges = hn::TableLookupLanes(hn::LoadN(words, ranges_at, groups), group_of_lane);
      HWY_UNROLL(4)
      for (int i = 0; i < Vectors; ++i) {
        const Floats totals = hn::Load(floats, x + i * x_stride + per_word * width);
        sums[i][j] += hn::MulAdd(parts[i], step_in(ranges), totals * lowest_in(ranges));
      }
    }
  }
};

template <class Format>
HWY_FLATTEN void widen(const StoredMatrix& matrix, int64_t row, int64_t column, int64_t rows, int64_t columns,
                       Matrix<float> to) {
  const StoredMatrix m = matrix;
  for (int64_t i = 0; i < rows; ++i) {
    float* wide = to.at(i);
    for_each_vector(floats, column, column + columns, [&](auto at) HWY_ATTR {
      hn::StoreU(Format::load(m, row + i, at), floats, wide + (at.start - column));
    });
  }
}

// The rows that are taken together lie far apart. Memory serves several such streams faster than it serves one.
template <class Format, int Vectors>
HWY_FLATTEN void sized_dots(const StoredMatrix& matrix, int64_t begin, int64_t end, const float* x,
                            Matrix<float> results) {
  constexpr int together = Vectors == 1 || HWY_TARGET == HWY_AVX3 ? 4 : 2;
  const StoredMatrix m = matrix;
  const int64_t spacing = parts_of(end - begin, together), x_stride = Format::arranged_size(m.columns);
  const int64_t steps = Format::steps(m), run = longest_chain * width;
  for (int64_t first = begin; first < begin + spacing; ++first) {
    int64_t rows[together];
    for (int j = 0; j < together; ++j) rows[j] = std::min(first + j * spacing, end - 1);
    float totals[Vectors][together]{};
    for (int64_t k = 0; k < steps; k += run) {
      Floats sums[Vectors][together];
      for_each_place<Vectors, together>([&](int i, int j) HWY_ATTR { sums[i][j] = hn::Zero(floats); });
      for_each_vector(floats, k, std::min(k + run, steps),
                      [&](auto at) HWY_ATTR { Format::add(m, rows, at, x, x_stride, sums); });
      for_each_place<Vectors, together>([&](int i, int j)
                                            HWY_ATTR { totals[i][j] += hn::ReduceSum(floats, sums[i][j]); });
    }
    for_each_place<Vectors, together>([&](int i, int j) HWY_ATTR { *results.at(i, rows[j]) = totals[i][j]; });
  }
}

template <class Format>
void dots(const StoredMatrix& matrix, int64_t begin, int64_t end, const float* arranged, int64_t count,
          Matrix<float> results) {
  static constexpr std::array table{&sized_dots<Format, 1>, &sized_dots<Format, 2>, &sized_dots<Format, 3>,
                                    &sized_dots<Format, 4>};
  table[count - 1](matrix, begin, end, arranged, results);
}

template <class Format>
StoredLoops loops_for() {
  return {widen<Format>, Format::arrange, Format::arranged_size, dots<Format>};
}

}  // namespace

StoredLoops find_stored_loops(DType dtype, int64_t bits) {
  if (dtype == DType::u32) return bits == 8 ? loops_for<Codes<8>>() : loops_for<Codes<4>>();
  if (dtype == DType::f32) return loops_for<Plain<float>>();
  return dtype == DType::f16 ? loops_for<Plain<hwy::float16_t>>() : loops_for<Plain<hwy::bfloat16_t>>();
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_stored_loops);
StoredLoops stored_loops(DType dtype, int64_t bits) { return HWY_DYNAMIC_DISPATCH(find_stored_loops)(dtype, bits); }

}  // namespace reel::cpu
#endif
