// Makes a loop of each REAL row in ops/internal/primitives.h.

#include "reel/ops/internal/primitives.h"

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/real_formulas.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/formula_loop-inl.h"
#include "reel/device/cpu/simd/special_functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

REEL_FORMULA_CONSTANTS

constexpr bool cheap = false, costly = true;

// What a formula calls `T`: it turns a number into a vector.
template <class V>
struct Splat {
  HWY_INLINE V operator()(double number) const { return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(number)); }
};

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define REEL_VECTORS(first, ...) V first __VA_OPT__(, REEL_MORE_VECTORS(__VA_ARGS__))
#define REEL_MORE_VECTORS(second, ...) V second __VA_OPT__(, V __VA_ARGS__)
#define REEL_NO_FORMULA(name)
#define REEL_FORMULA(name, cost, operands, formula, ...)               \
  if (&op == &prim::name) {                                            \
    const auto compute = []<class V>(REEL_VECTORS operands) HWY_ATTR { \
      [[maybe_unused]] const Splat<V> T;                               \
      __VA_OPT__(const V __VA_ARGS__;)                                 \
      return formula;                                                  \
    };                                                                 \
    return on_floats(dtype, compute, cost);                            \
  }
// NOLINTEND(bugprone-macro-parentheses)

Formula find_real_formula(const Op& op, DType dtype) {
  // NOLINTNEXTLINE(misc-redundant-expression, readability-identifier-naming): `y == y` tests for NaN.
  REEL_PRIMITIVES(REEL_NO_FORMULA, REEL_FORMULA)
  return {};
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_real_formula);
Formula real_formula(const Op& op, DType dtype) { return HWY_DYNAMIC_DISPATCH(find_real_formula)(op, dtype); }

}  // namespace reel::cpu
#endif
