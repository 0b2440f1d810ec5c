// The formulas of the elementwise ops that integers have too.

#include <cmath>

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

// Gives `f(T{})` for the few types that elementwise ops are computed in.
template <class F>
auto with_operand_type(DType dtype, F f) {
  if (is_floating(dtype)) return with_float_type(dtype, f);
  return dtype == DType::i64 ? f(int64_t{}) : dtype == DType::i32 ? f(int32_t{}) : f(uint8_t{});
}

template <class F>
Formula on_all(DType dtype, F /*formula*/) {
  return {with_operand_type(dtype, []<class T>(T) { return loop_of<T, F>(); })};
}

// For what the processor has no vector instruction for. `F()(a, b, valid)` clears `valid` outside its domain.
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
Formula on_scalars(DType dtype, F /*formula*/, std::string_view domain_error) {
  return {with_operand_type(dtype, []<class T>(T) { return &scalar_loop<T, F>; }), true, domain_error};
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

// By repeated squaring, modulo 2^64.
uint64_t whole_power(int64_t base, int64_t exponent, bool& valid) {
  valid = valid && exponent >= 0;
  uint64_t power = 1;
  for (auto square = static_cast<uint64_t>(base); exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 == 1) power *= square;
  }
  return power;
}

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

Formula where_formula(DType dtype) {
  const auto select = [](auto condition, auto a, auto b)
                          HWY_ATTR { return hn::IfThenElse(condition != splat(a, 0), a, b); };
  // Floats are selected as integers of their size, to which the bytes of the condition widen in one step.
  const DType words = dtype == DType::f64 ? DType::i64 : dtype == DType::f32 ? DType::i32 : dtype;
  if (words == DType::i64) return {vector_loop<int64_t, decltype(select), uint8_t, int64_t, int64_t>};
  if (words == DType::i32) return {vector_loop<int32_t, decltype(select), uint8_t, int32_t, int32_t>};
  return {vector_loop<uint8_t, decltype(select), uint8_t, uint8_t, uint8_t>};
}

}  // namespace

Formula find_arithmetic_formula(const Op& wanted, DType dtype) {
  // On bools, + is "or".
  const Op* op = dtype == DType::boolean && &wanted == &prim::add ? &prim::maximum : &wanted;

  if (op == &prim::add) return on_all(dtype, [](auto a, auto b) HWY_ATTR { return a + b; });
  if (op == &prim::subtract) return on_all(dtype, [](auto a, auto b) HWY_ATTR { return a - b; });
  if (op == &prim::multiply) return on_all(dtype, [](auto a, auto b) HWY_ATTR { return a * b; });
  if (op == &prim::maximum) return on_all(dtype, [](auto a, auto b) HWY_ATTR { return larger(a, b); });
  if (op == &prim::minimum) return on_all(dtype, [](auto a, auto b) HWY_ATTR { return smaller(a, b); });
  if (op == &prim::equal) return on_all(dtype, [](auto a, auto b) HWY_ATTR { return a == b; });
  if (op == &prim::not_equal) return on_all(dtype, [](auto a, auto b) HWY_ATTR { return hn::Not(a == b); });
  if (op == &prim::less) return on_all(dtype, [](auto a, auto b) HWY_ATTR { return a < b; });
  if (op == &prim::less_equal) return on_all(dtype, [](auto a, auto b) HWY_ATTR { return a <= b; });
  if (op == &prim::negative) return on_all(dtype, [](auto x) HWY_ATTR { return negated(x); });
  if (op == &prim::abs) return on_all(dtype, [](auto x) HWY_ATTR { return magnitude(x); });
  if (op == &prim::relu) return on_all(dtype, [](auto x) HWY_ATTR { return hn::IfThenZeroElse(x <= splat(x, 0), x); });
  if (op == &prim::where) return where_formula(dtype);
  if (op == &prim::sign) {
    return on_all(dtype, [](auto x) HWY_ATTR {
      const auto one = splat(x, 1);
      return hn::IfThenElse(x > splat(x, 0), one, hn::IfThenElse(x < splat(x, 0), negated(one), x));
    });
  }
  if (op == &prim::floor_divide) {
    return on_scalars(
        dtype, [](auto a, auto b, bool& valid) { return divide_down(a, b, valid).quotient; },
        "integer division by zero");
  }
  if (op == &prim::remainder) {
    return on_scalars(
        dtype, [](auto a, auto b, bool& valid) { return divide_down(a, b, valid).remainder; },
        "integer division by zero");
  }
  if (op == &prim::check_fit) {
    return on_scalars(
        dtype,
        [](auto given, auto kept, bool& valid) {
          valid = valid && given == kept;
          return given;
        },
        "an integer does not fit the dtype of the tensor that it joins; convert that to a wider dtype with astype");
  }
  if (op == &prim::pow && is_floating(dtype)) {
    return on_floats(dtype, [](auto x, auto y) HWY_ATTR { return pow(x, y); }, true);
  }
  if (op == &prim::pow) {
    return on_scalars(
        dtype,
        []<class T>(T x, T y, bool& valid) {
          return static_cast<T>(whole_power(static_cast<int64_t>(x), static_cast<int64_t>(y), valid));
        },
        "an integer cannot be raised to a negative power; convert it with astype");
  }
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
