// The formulas of the ops in ops/bitwise.h and ops/rounding.h, all of which are exact.

#include "reel/ops/internal/primitives.h"

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/bit_formulas.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/formula_loop-inl.h"
#include "reel/device/cpu/simd/sleef-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {

REEL_SLEEF_BINARY(nextafter, )

namespace {

template <class F>
Formula on_integers(DType dtype, F /*formula*/) {
  if (is_floating(dtype)) return {};
  return {dtype == DType::i64   ? loop_of<int64_t, F>()
          : dtype == DType::i32 ? loop_of<int32_t, F>()
                                : loop_of<uint8_t, F>()};
}

// Highway's shifts take only counts below the width.
template <class V>
constexpr int highest_bit = 8 * sizeof(hn::TFromV<V>) - 1;

template <class V>
HWY_INLINE auto is_within_width(V count) {
  return hn::AndNot(splat(count, highest_bit<V>), count) == splat(count, 0);
}

template <class V>
HWY_INLINE V shifted_left(V x, V count) {
  return hn::IfThenElseZero(is_within_width(count), x << (count & splat(x, highest_bit<V>)));
}

template <class V>
HWY_INLINE V shifted_right(V x, V count) {
  const V sign = hn::VecFromMask(hn::DFromV<V>(), x < splat(x, 0));
  return hn::IfThenElse(is_within_width(count), x >> (count & splat(x, highest_bit<V>)), sign);
}

}  // namespace

Formula find_bit_formula(const Op& wanted, DType dtype) {
  const Op* op = &wanted;
  const auto integer = [&](auto formula) { return on_integers(dtype, formula); };
  const auto real = [&](auto formula) { return on_floats(dtype, formula); };

  if (op == &prim::bitwise_and) return integer([](auto a, auto b) HWY_ATTR { return a & b; });
  if (op == &prim::bitwise_or) return integer([](auto a, auto b) HWY_ATTR { return a | b; });
  if (op == &prim::bitwise_xor) return integer([](auto a, auto b) HWY_ATTR { return a ^ b; });
  if (op == &prim::bitwise_left_shift) return integer([](auto x, auto n) HWY_ATTR { return shifted_left(x, n); });
  if (op == &prim::bitwise_right_shift) return integer([](auto x, auto n) HWY_ATTR { return shifted_right(x, n); });

  // With SSE2, three of Highway's roundings lose the sign of a zero.
  if (op == &prim::floor) return real([](auto x) HWY_ATTR { return hn::CopySign(hn::Floor(x), x); });
  if (op == &prim::ceil) return real([](auto x) HWY_ATTR { return hn::CopySign(hn::Ceil(x), x); });
  if (op == &prim::round) return real([](auto x) HWY_ATTR { return hn::CopySign(hn::Round(x), x); });
  if (op == &prim::trunc) return real([](auto x) HWY_ATTR { return hn::Trunc(x); });
  if (op == &prim::copysign) return real([](auto x, auto sign) HWY_ATTR { return hn::CopySign(x, sign); });
  if (op == &prim::nextafter) return real([](auto x, auto target) HWY_ATTR { return nextafter(x, target); });
  return {};
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_bit_formula);
Formula bit_formula(const Op& op, DType dtype) { return HWY_DYNAMIC_DISPATCH(find_bit_formula)(op, dtype); }

}  // namespace reel::cpu
#endif
