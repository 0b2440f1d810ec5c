#include "reel/ops/dtype_info.h"

#include <cmath>

#include "reel/core/fail.h"
#include "reel/ops/internal/elementwise.h"

namespace reel {
namespace {

int bits_of(DType dtype) { return static_cast<int>(8 * itemsize(dtype)); }

void require_integer(std::string_view caller, DType dtype) {
  if (!is_integer(dtype)) fail("{}: {} is not an integer dtype; for floats use finfo", caller, dtype);
}

}  // namespace

FloatInfo finfo(DType dtype) {
  if (!is_floating(dtype)) fail("finfo: {} is not floating-point; for integers use iinfo", dtype);
  const detail::DTypeInfo& type = detail::info(dtype);
  const double eps = std::ldexp(1.0, 1 - type.digits);
  const double max = std::ldexp(2 - eps, type.max_exponent - 1);
  return {bits_of(dtype), eps, -max, max, std::ldexp(1.0, 2 - type.max_exponent)};
}

IntegerInfo iinfo(DType dtype) {
  require_integer("iinfo", dtype);
  if (!can_cast(dtype, DType::i64)) {
    fail("iinfo: the largest {} does not fit the int64_t of IntegerInfo; use max_integer(dtype)", dtype);
  }
  const auto max = static_cast<int64_t>(max_integer(dtype));
  return {bits_of(dtype), is_unsigned_integer(dtype) ? 0 : -max - 1, max};
}

uint64_t max_integer(DType dtype) {
  require_integer("max_integer", dtype);
  return UINT64_MAX >> (64 - detail::info(dtype).digits);
}

bool can_cast(DType from, DType to) { return detail::holds(to, from); }

DType result_type(const Operand& a, const Operand& b) { return result_dtype("result_type", a, b); }

}  // namespace reel
