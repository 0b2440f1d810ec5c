// The formulas of the elementwise ops that take integers: arithmetic, comparisons, selection and bits.

#include <cmath>
#include <concepts>
#include <utility>

#include "reel/ops/internal/primitives.h"

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/arithmetic_formulas.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/formula_loop-inl.h"
#include "reel/device/cpu/simd/real_functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// Returns `make(T{})` for the operands' type T. Returns null if T has no loops, or if `make` does not accept T.
template <class Make>
FormulaLoop with_operand_type(DType dtype, Make make) {
  return with_element_type(dtype, [&]<class T>(T) -> FormulaLoop {
    if constexpr (formula_dtype(dtype_of<T>()) == dtype_of<T>()) {
      if constexpr (std::is_invocable_v<Make, T>) return make(T{});
    }
    return nullptr;
  });
}

// For an op whose result has the same bits whether or not its operands are signed: u32 and u64 use the signed loops.
template <class T>
using SameBits = std::conditional_t<std::is_unsigned_v<T> && sizeof(T) >= 4, hwy::MakeSigned<T>, T>;

// A formula that depends on the order of the values, and so on their signedness.
template <class F>
Formula on_values(DType dtype, F /*formula*/) {
  return {with_operand_type(dtype, []<class T>(T) { return loop_of<T, F>(); })};
}

// A formula that ignores signedness.
template <class F>
Formula on_bits(DType dtype, F /*formula*/) {
  return {with_operand_type(dtype, []<class T>(T) { return loop_of<SameBits<T>, F>(); }), false, {}, true};
}

// A formula that ignores signedness, and takes no floats.
template <class F>
Formula on_integer_bits(DType dtype, F /*formula*/) {
  return {with_operand_type(dtype, []<std::integral T>(T) { return loop_of<SameBits<T>, F>(); }), false, {}, true};
}

// For ops that have no vector instruction. `F()(a, b, valid)` clears `valid` if its operands are outside the op's
// domain.
template <class T, class F>
bool scalar_loop(const ElementBlock& block, const void* const* inputs, void* output) {
  bool valid = true;
  for (int64_t row = 0; row < block.rows; ++row) {
    const InputRow<T> a(inputs[0], block.inputs[0], row);
    const InputRow<T> b(inputs[1], block.inputs[1], row);
    T* results = static_cast<T*>(output) + row * block.output_row_stride;
    for (int64_t i = 0; i < block.columns; ++i) results[i] = F()(a[i], b[i], valid);
  }
  return valid;
}

template <class F>
Formula on_integers(DType dtype, F /*formula*/, std::string_view domain_error) {
  return {with_operand_type(dtype, []<std::integral T>(T) { return &scalar_loop<T, F>; }), true, domain_error};
}

template <class T>
struct Division {
  T quotient;
  T remainder;
};

// Python's divmod.
template <class T>
Division<T> divide_down(T a, T b, bool& valid) {
  if constexpr (std::is_floating_point_v<T>) {
    const T rest = std::fmod(a, b);
    if (b == 0) return {a / b, rest};
    const bool overshot = rest != 0 && (rest < 0) != (b < 0);
    const T quotient = std::round((a - rest) / b) - (overshot ? 1 : 0);
    return {quotient == 0 ? std::copysign(T{0}, a / b) : quotient, overshot    ? rest + b
                                                                   : rest == 0 ? std::copysign(T{0}, b)
                                                                               : rest};
  } else {
    valid = valid && b != 0;
    if (b == 0) return {0, 0};
    // The processor traps on the lowest integer divided by -1.
    if (std::cmp_equal(b, -1)) return {static_cast<T>(0 - static_cast<uint64_t>(a)), 0};
    const bool overshot = a % b != 0 && std::cmp_less(a, 0) != std::cmp_less(b, 0);
    return {static_cast<T>(a / b - (overshot ? 1 : 0)), static_cast<T>(a % b + (overshot ? b : 0))};
  }
}

// The quotient or the remainder of floats. While the quotient is small, rounding can only make its floor too large by
// 1, and one FMA gives the remainder.
template <bool Quotient>
struct FloatDivision {
  template <class V>
  HWY_INLINE V operator()(V a, V b) const {
    const hn::DFromV<V> d;
    const V zero = hn::Zero(d), ratio = a / b, guess = hn::Floor(ratio), rest = hn::NegMulAdd(guess, b, a);
    if (HWY_NATIVE_FMA && hn::AllTrue(d, hn::Abs(ratio) < splat(a, 0x1p22) && hn::IsFinite(b))) {
      const V quotient = where(hn::Xor(rest, hn::And(b, hn::SignBit(d))) < zero, guess - splat(a, 1), guess);
      return Quotient ? hn::CopySign(quotient, ratio) : hn::CopySign(hn::NegMulAdd(quotient, b, a), b);
    }
    return by_lanes(a, b);
  }

  template <class V>
  static HWY_NOINLINE V by_lanes(V a, V b) {
    for (size_t i = 0; i < hn::Lanes(hn::DFromV<V>()); ++i) {
      bool valid = true;
      const auto [quotient, remainder] = divide_down(hn::ExtractLane(a, i), hn::ExtractLane(b, i), valid);
      a = hn::InsertLane(a, i, Quotient ? quotient : remainder);
    }
    return a;
  }
};

template <bool Quotient>
Formula division_formula(DType dtype) {
  if (is_floating(dtype)) return on_floats(dtype, FloatDivision<Quotient>(), true);
  const auto divide = [](auto a, auto b, bool& valid) {
    const auto [quotient, remainder] = divide_down(a, b, valid);
    return Quotient ? quotient : remainder;
  };
  return on_integers(dtype, divide, "integer division by zero");
}

// Squares and cubes are products.
struct FloatPower {
  template <class V>
  HWY_INLINE V operator()(V x, V y) const {
    const auto is_cube = y == splat(y, 3);
    return patched(x * x * where(is_cube, x, splat(x, 1)), hn::Not(hn::Or(is_cube, y == splat(y, 2))),
                   [=]() HWY_ATTR { return pow(x, y); });
  }
};

// Computes by repeated squaring, and wraps on overflow.
struct WholePower {
  template <class T>
  T operator()(T base, T exponent, bool& valid) const {
    valid = valid && !std::cmp_less(exponent, 0);
    uint64_t power = 1;
    for (auto square = static_cast<uint64_t>(base); exponent > 0; exponent /= 2, square *= square) {
      if (exponent % 2 == 1) power *= square;
    }
    return static_cast<T>(power);
  }
};

template <class V>
HWY_INLINE V magnitude(V x) {
  if constexpr (hwy::IsSigned<hn::TFromV<V>>()) {
    return hn::Abs(x);
  } else {
    return x;
  }
}

template <class V>
HWY_INLINE V negated(V x) {
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    return hn::Neg(x);
  } else {
    return splat(x, 0) - x;
  }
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

Formula right_shift_formula(DType dtype) {
  const auto shift = [](auto x, auto count) HWY_ATTR { return shifted_right(x, count); };
  return {with_operand_type(dtype, []<std::integral T>(T) { return loop_of<T, decltype(shift)>(); })};
}

Formula power_formula(DType dtype) {
  if (is_floating(dtype)) return on_floats(dtype, FloatPower(), true);
  return on_integers(dtype, WholePower(), "an integer cannot be raised to a negative power; convert it with astype");
}

Formula where_formula(DType dtype) {
  const auto select = [](auto condition, auto a, auto b)
                          HWY_ATTR { return hn::IfThenElse(condition != splat(a, 0), a, b); };
  // Values are selected as integers of their size, because the condition's bytes widen to those integers in one step.
  return {with_operand_type(dtype, []<class T>(T) {
    using Word = std::conditional_t<sizeof(T) == 1, T, hwy::MakeSigned<T>>;
    return &vector_loop<Word, decltype(select), uint8_t, Word, Word>;
  })};
}

}  // namespace

Formula find_arithmetic_formula(const Op& wanted, DType dtype) {
  // On bools, + is "or".
  const Op* op = dtype == DType::boolean && &wanted == &prim::add ? &prim::maximum : &wanted;

  if (op == &prim::add) return on_bits(dtype, [](auto a, auto b) HWY_ATTR { return a + b; });
  if (op == &prim::subtract) return on_bits(dtype, [](auto a, auto b) HWY_ATTR { return a - b; });
  if (op == &prim::multiply) return on_bits(dtype, [](auto a, auto b) HWY_ATTR { return a * b; });
  if (op == &prim::maximum) return on_values(dtype, [](auto a, auto b) HWY_ATTR { return maximum(a, b); });
  if (op == &prim::minimum) return on_values(dtype, [](auto a, auto b) HWY_ATTR { return minimum(a, b); });
  if (op == &prim::equal) return on_bits(dtype, [](auto a, auto b) HWY_ATTR { return a == b; });
  if (op == &prim::not_equal) return on_bits(dtype, [](auto a, auto b) HWY_ATTR { return hn::Not(a == b); });
  if (op == &prim::less) return on_values(dtype, [](auto a, auto b) HWY_ATTR { return a < b; });
  if (op == &prim::less_equal) return on_values(dtype, [](auto a, auto b) HWY_ATTR { return a <= b; });
  if (op == &prim::negative) return on_bits(dtype, [](auto x) HWY_ATTR { return negated(x); });
  if (op == &prim::abs) return on_values(dtype, [](auto x) HWY_ATTR { return magnitude(x); });
  if (op == &prim::relu)
    return on_values(dtype, [](auto x) HWY_ATTR { return hn::IfThenZeroElse(x <= splat(x, 0), x); });
  if (op == &prim::where) return where_formula(dtype);
  if (op == &prim::sign) {
    return on_values(dtype, [](auto x) HWY_ATTR {
      const auto one = splat(x, 1);
      return hn::IfThenElse(x > splat(x, 0), one, hn::IfThenElse(x < splat(x, 0), negated(one), x));
    });
  }
  if (op == &prim::floor_divide) return division_formula<true>(dtype);
  if (op == &prim::remainder) return division_formula<false>(dtype);
  if (op == &prim::check_fit) {
    return on_integers(
        dtype,
        [](auto given, auto kept, bool& valid) {
          valid = valid && given == kept;
          return given;
        },
        "an integer does not fit the dtype of the other operand; convert that operand to a wider dtype with astype");
  }
  if (op == &prim::pow) return power_formula(dtype);

  if (op == &prim::bitwise_and) return on_integer_bits(dtype, [](auto a, auto b) HWY_ATTR { return a & b; });
  if (op == &prim::bitwise_or) return on_integer_bits(dtype, [](auto a, auto b) HWY_ATTR { return a | b; });
  if (op == &prim::bitwise_xor) return on_integer_bits(dtype, [](auto a, auto b) HWY_ATTR { return a ^ b; });
  if (op == &prim::bitwise_left_shift) {
    return on_integer_bits(dtype, [](auto x, auto count) HWY_ATTR { return shifted_left(x, count); });
  }
  if (op == &prim::bitwise_right_shift) return right_shift_formula(dtype);
  return {};
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_arithmetic_formula);
Formula arithmetic_formula(const Op& op, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_arithmetic_formula)(op, dtype);
}

}  // namespace reel::cpu
#endif
