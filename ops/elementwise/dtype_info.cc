#include "reel/ops/dtype_info.h"

#include <cmath>

#include "reel/core/fail.h"
#include "reel/ops/internal/elementwise.h"

namespace reel {
namespace {

int bits_of(DType dtype) { return static_cast<int>(8 * itemsize(dtype)); }

}  // namespace

FloatInfo finfo(DType dtype) {
  if (!is_floating(dtype)) fail("finfo: {} is not floating-point; for integers use iinfo", dtype);
  const int exponent_bits = dtype == DType::f16 ? 5 : dtype == DType::f64 ? 11 : 8;
  const int highest_exponent = (1 << (exponent_bits - 1)) - 1;
  const double eps = std::ldexp(1.0, 1 + exponent_bits - bits_of(dtype));
  const double max = std::ldexp(2 - eps, highest_exponent);
  return {bits_of(dtype), eps, -max, max, std::ldexp(1.0, 1 - highest_exponent)};
}

IntegerInfo iinfo(DType dtype) {
  if (!is_integer(dtype)) fail("iinfo: {} is not an integer dtype; for floats use finfo", dtype);
  if (dtype == DType::u8) return {8, 0, UINT8_MAX};
  const int64_t max = INT64_MAX >> (64 - bits_of(dtype));
  return {bits_of(dtype), -max - 1, max};
}

bool can_cast(DType from, DType to) {
  // Promotion takes any integer to any float, but only a wider one has enough digits.
  return promote_types(from, to) == to && (from == to || from == DType::boolean || itemsize(from) < itemsize(to));
}

DType result_type(const Operand& a, const Operand& b) { return result_dtype(a, b); }

}  // namespace reel
