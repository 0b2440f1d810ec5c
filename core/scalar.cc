#include "reel/core/scalar.h"

#include <cmath>

namespace reel {
namespace {

// The least magnitude that rounds to infinity, in a dtype narrower than f64.
double overflow_threshold(DType dtype) {
  return dtype == DType::f16 ? 0x1.ffep15 : dtype == DType::bf16 ? 0x1.ffp127 : 0x1.ffffffp127;
}

}  // namespace

bool Scalar::fits(DType dtype) const {
  if (dtype == DType::boolean || dtype == DType::f64) return true;
  if (is_floating(dtype)) return !std::isfinite(real_) || std::abs(real_) < overflow_threshold(dtype);
  if (dtype == DType::i64 && kind_ != DTypeKind::floating) return true;
  const double end = dtype == DType::u8 ? 256.0 : std::ldexp(1.0, 8 * static_cast<int>(itemsize(dtype)) - 1);
  const double whole = std::trunc(real_);
  return whole >= (dtype == DType::u8 ? 0.0 : -end) && whole < end;
}

}  // namespace reel
