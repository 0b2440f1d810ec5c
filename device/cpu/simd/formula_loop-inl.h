// Makes a loop over a block of elements out of a formula, which is a lambda that takes vectors.

// Highway includes this file once for each instruction set.
#if defined(REEL_FORMULA_LOOP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_FORMULA_LOOP_INL_H
#undef REEL_FORMULA_LOOP_INL_H
#else
#define REEL_FORMULA_LOOP_INL_H
#endif

#include <utility>

#include "reel/device/cpu/simd/element_types.h"
#include "reel/device/cpu/simd/formulas.h"
#include "reel/device/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

/// One row of an input, whose elements are read as the lanes' type.
template <class Element>
struct InputRow {
  InputRow(const void* first, const ElementBlock::Input& input, int64_t row)
      : data(static_cast<const Element*>(first) + row * input.row_stride), repeated(input.repeated) {}

  template <class D, bool Whole>
  HWY_INLINE hn::Vec<D> operator[](Lanes<D, Whole> lanes) const {
    return repeated ? hn::Set(D(), *data) : lanes.load(data);
  }
  Element operator[](int64_t column) const { return data[repeated ? 0 : column]; }

  const Element* data;
  bool repeated;
};

/// An InputRow for which `repeated` is known at compile time, so that its loop has no branch.
template <class Element, bool Repeated>
struct KnownRow {
  template <class D, bool Whole>
  HWY_INLINE hn::Vec<D> operator[](Lanes<D, Whole> lanes) const {
    return Repeated ? hn::Set(D(), value) : lanes.load(data);
  }

  const Element* data;
  Element value = *data;
};

/// A mask as bools, one byte for each lane.
template <class D>
HWY_INLINE auto as_bools(D /*d*/, hn::Mask<D> mask) {
  const hn::RebindToUnsigned<D> words;
  const auto flags = hn::IfThenElseZero(hn::RebindMask(words, mask), hn::Set(words, 1));
  if constexpr (sizeof(hn::TFromD<D>) == 1) {
    return flags;
  } else {
    return hn::TruncateTo(hn::Rebind<uint8_t, D>(), flags);
  }
}

/// Computes one row. The formula returns a vector, or a mask that is stored as bools. The rows are passed by value, so
/// that the compiler knows that no store changes them.
template <class T, class F, class... Rows>
HWY_INLINE void compute_row(void* output, int64_t offset, int64_t columns, Rows... inputs) {
  const hn::ScalableTag<T> d;
  for_each_vector(d, 0, columns, [=](auto lanes) HWY_ATTR {
    const auto result = F()(inputs[lanes]...);
    if constexpr (std::is_same_v<decltype(result), const hn::Vec<decltype(d)>>) {
      lanes.store(result, static_cast<T*>(output) + offset);
    } else {
      lanes.store(as_bools(d, result), static_cast<uint8_t*>(output) + offset);
    }
  });
}

template <class T, class F, class... Elements>
HWY_FLATTEN bool vector_loop(const ElementBlock& block, const void* const* inputs, void* output) {
  if constexpr (sizeof...(Elements) == 2 && std::is_same_v<T, float>) {
    const auto& [first, second, third] = block.inputs;
    if (second.repeated && !first.repeated) {  // As in `x * 2`.
      for (int64_t row = 0; row < block.rows; ++row) {
        compute_row<T, F>(output, row * block.output_row_stride, block.columns,
                          KnownRow<T, false>{static_cast<const T*>(inputs[0]) + row * first.row_stride},
                          KnownRow<T, true>{static_cast<const T*>(inputs[1]) + row * second.row_stride});
      }
      return true;
    }
  }
  [&]<size_t... I>(std::index_sequence<I...>) HWY_ATTR {
    for (int64_t row = 0; row < block.rows; ++row) {
      compute_row<T, F>(output, row * block.output_row_stride, block.columns,
                        InputRow<Elements>(inputs[I], block.inputs[I], row)...);
    }
  }(std::index_sequence_for<Elements...>());
  return true;
}

/// The loop of a formula that takes one, two or three vectors of T.
template <class T, class F>
constexpr auto loop_of() {
  using V = hn::Vec<hn::ScalableTag<T>>;
  if constexpr (std::is_invocable_v<F, V>) {
    return &vector_loop<T, F, T>;
  } else if constexpr (std::is_invocable_v<F, V, V>) {
    return &vector_loop<T, F, T, T>;
  } else {
    return &vector_loop<T, F, T, T, T>;
  }
}

/// A formula for f32 and f64.
template <class F>
Formula on_floats(DType dtype, F /*formula*/, bool costly = false) {
  if (!is_floating(dtype)) return {};
  return {dtype == DType::f64 ? loop_of<double, F>() : loop_of<float, F>(), costly};
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
