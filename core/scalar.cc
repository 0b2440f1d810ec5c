#include "reel/core/scalar.h"

#include <cmath>

#include "reel/core/fail.h"

namespace reel {

bool Scalar::fits(DType dtype) const {
  const detail::DTypeInfo& type = detail::info(dtype);
  switch (type.kind) {
    case DTypeKind::boolean: return true;
    case DTypeKind::floating: {
      // A value rounds to infinity from half a step above the largest finite one.
      const double half_limit = std::ldexp(1 - std::ldexp(1.0, -type.digits - 1), type.max_exponent - 1);
      return !std::isfinite(real_) || std::abs(real_) / 2 < half_limit;
    }
    case DTypeKind::integer: break;
  }
  if (kind_ == DTypeKind::floating) {
    const double end = std::ldexp(1.0, type.digits), whole = std::trunc(real_);
    return whole >= (type.is_signed ? -end : 0.0) && whole < end;
  }
  const uint64_t largest = UINT64_MAX >> (64 - type.digits), bits = static_cast<uint64_t>(integer_);
  return real_ < 0 ? type.is_signed && ~bits <= largest : bits <= largest;
}

std::string Scalar::to_string() const {
  if (kind_ == DTypeKind::floating) return message("{}", real_);
  return exceeds_i64() ? std::to_string(static_cast<uint64_t>(integer_)) : std::to_string(integer_);
}

}  // namespace reel
