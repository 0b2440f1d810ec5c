// From a DType, known at run time, to the C++ type of its elements.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "reel/core/dtype.h"

namespace reel::cpu {

/// Returns `f(T{})`, where T is the C++ type of the dtype's elements. This is the CPU's only list of dtypes. A bool is
/// a uint8_t of 0 or 1. f16 and bf16 give float, which they have been converted to before a kernel sees them.
template <class F>
auto with_element_type(DType dtype, F f) {
  switch (dtype) {
    case DType::boolean:
    case DType::u8: return f(uint8_t{});
    case DType::u16: return f(uint16_t{});
    case DType::u32: return f(uint32_t{});
    case DType::u64: return f(uint64_t{});
    case DType::i8: return f(int8_t{});
    case DType::i16: return f(int16_t{});
    case DType::i32: return f(int32_t{});
    case DType::i64: return f(int64_t{});
    case DType::f16:
    case DType::bf16:
    case DType::f32: return f(float{});
    case DType::f64: return f(double{});
  }
  __builtin_unreachable();
}

/// Returns `f(float{})` for f32, and `f(double{})` for f64.
template <class F>
auto with_float_type(DType dtype, F f) {
  return dtype == DType::f64 ? f(double{}) : f(float{});
}

/// Returns `f(T{})`, where T is the unsigned integer of the dtype's size. This suits code that only moves elements.
template <class F>
auto with_word_type(DType dtype, F f) {
  static_assert(std::ranges::all_of(detail::dtype_table, [](const auto& row) { return 8 % row.size == 0; }));
  switch (itemsize(dtype)) {
    case 1: return f(uint8_t{});
    case 2: return f(uint16_t{});
    case 4: return f(uint32_t{});
    default: return f(uint64_t{});
  }
}

/// The address `offset` elements after `data`.
inline void* advance(void* data, int64_t offset, size_t item_bytes) {
  return static_cast<std::byte*>(data) + offset * static_cast<int64_t>(item_bytes);
}
inline const void* advance(const void* data, int64_t offset, size_t item_bytes) {
  return advance(const_cast<void*>(data), offset, item_bytes);
}

}  // namespace reel::cpu
