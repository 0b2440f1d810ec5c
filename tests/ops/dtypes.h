// Lists of the dtypes for tests to loop over, their names, and the formats of the floating-point ones.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>
#include <string>

#include "reel/core/dtype.h"

namespace reel::testing {

inline constexpr std::array floating_dtypes = {DType::f16, DType::bf16, DType::f32, DType::f64};
inline constexpr std::array integer_dtypes = {DType::u8, DType::u16, DType::u32, DType::u64,
                                              DType::i8, DType::i16, DType::i32, DType::i64};
inline constexpr std::array all_dtypes = detail::all_dtypes;

/// The dtype that prints as `name`.
inline DType dtype_named(const std::string& name) {
  for (const DType dtype : all_dtypes) {
    if (format_as(dtype) == name) return dtype;
  }
  throw std::invalid_argument("there is no dtype " + name);
}

/// The numbers that a floating-point dtype can hold.
struct FloatFormat {
  int fraction_bits;
  int max_exponent;

  /// The distance between neighbouring values around a finite `value`: one unit in the last place.
  long double spacing_at(long double value) const {
    return std::ldexp(1.0L, std::max(std::ilogb(value), 1 - max_exponent) - fraction_bits);
  }

  /// The lowest power of 2 that is too large for the format.
  long double overflow() const { return std::ldexp(2.0L, max_exponent); }
};

inline FloatFormat format_of(DType dtype) {
  switch (dtype) {
    case DType::f16: return {10, 15};
    case DType::bf16: return {7, 127};
    case DType::f32: return {23, 127};
    case DType::f64: return {52, 1023};
    default: throw std::invalid_argument("no FloatFormat is known for " + std::string(format_as(dtype)));
  }
}

}  // namespace reel::testing
