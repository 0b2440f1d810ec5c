// The formulas of the common elementwise ops that only floats have.

#include <numbers>

#include "reel/ops/internal/primitives.h"

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/real_formulas.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/formula_loop-inl.h"
#include "reel/device/cpu/simd/real_functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

template <class V>
HWY_INLINE V softplus(V x) {
  return larger(x, splat(x, 0)) + log1p(exp(hn::Neg(hn::Abs(x))));
}

// Without fused multiply-adds, SLEEF's loses a digit near the denormals, where erf is a straight line.
template <class V>
HWY_INLINE V exact_erf(V x) {
  return hn::IfThenElse(hn::Abs(x) < splat(x, 0x1p-30), x * splat(x, 2 * std::numbers::inv_sqrtpi), erf(x));
}

template <class V>
HWY_INLINE V gelu(V x) {
  return splat(x, 0.5) * x * (splat(x, 1) + erf(x * splat(x, 1 / std::numbers::sqrt2)));
}

constexpr double gelu_k = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi, gelu_c = 0.044715;

// (1 + tanh(u)) / 2 is sigmoid(2u), which loses no digits for negative u.
template <class V>
HWY_INLINE V gelu_tanh(V x) {
  return x * sigmoid(x * hn::MulAdd(x * x, splat(x, gelu_k * gelu_c), splat(x, gelu_k)));
}

template <class V>
HWY_INLINE V silu_slope(V x) {
  const V s = sigmoid(x), one = splat(x, 1);
  return s * hn::MulAdd(x, one - s, one);
}

template <class V>
HWY_INLINE V gelu_slope(V x) {
  constexpr double inv_sqrt2 = 1 / std::numbers::sqrt2;
  const V density = exp(splat(x, -0.5) * x * x) * splat(x, std::numbers::inv_sqrtpi * inv_sqrt2);
  return hn::MulAdd(x, density, splat(x, 0.5) * (splat(x, 1) + erf(x * splat(x, inv_sqrt2))));
}

// It is flat beyond 20, where x^3 could overflow.
template <class V>
HWY_INLINE V gelu_tanh_slope(V given) {
  const V x = hn::IfThenElse(hn::Abs(given) > splat(given, 20), hn::CopySign(splat(given, 20), given), given);
  const V s = sigmoid(x * hn::MulAdd(x * x, splat(x, gelu_k * gelu_c), splat(x, gelu_k)));
  return hn::MulAdd(x * hn::MulAdd(x * x, splat(x, 3 * gelu_k * gelu_c), splat(x, gelu_k)), s * (splat(x, 1) - s), s);
}

}  // namespace

Formula find_real_formula(const Op& wanted, DType dtype) {
  const Op* op = &wanted;
  const auto cheap = [&](auto formula) { return on_floats(dtype, formula); };
  const auto costly = [&](auto formula) { return on_floats(dtype, formula, true); };

  if (op == &prim::divide) return cheap([](auto a, auto b) HWY_ATTR { return a / b; });
  if (op == &prim::sqrt) return cheap([](auto x) HWY_ATTR { return hn::Sqrt(x); });
  if (op == &prim::rsqrt) return costly([](auto x) HWY_ATTR { return splat(x, 1) / hn::Sqrt(x); });
  if (op == &prim::exp) return costly([](auto x) HWY_ATTR { return exp(x); });
  if (op == &prim::log) return costly([](auto x) HWY_ATTR { return log(x); });
  if (op == &prim::log2) return costly([](auto x) HWY_ATTR { return log2(x); });
  if (op == &prim::log10) return costly([](auto x) HWY_ATTR { return log10(x); });
  if (op == &prim::expm1) return costly([](auto x) HWY_ATTR { return expm1(x); });
  if (op == &prim::log1p) return costly([](auto x) HWY_ATTR { return log1p(x); });
  if (op == &prim::sin) return costly([](auto x) HWY_ATTR { return sin(x); });
  if (op == &prim::cos) return costly([](auto x) HWY_ATTR { return cos(x); });
  if (op == &prim::erf) return costly([](auto x) HWY_ATTR { return exact_erf(x); });
  if (op == &prim::tanh) return costly([](auto x) HWY_ATTR { return tanh(x); });
  if (op == &prim::sigmoid) return costly([](auto x) HWY_ATTR { return sigmoid(x); });
  if (op == &prim::silu) return costly([](auto x) HWY_ATTR { return x * sigmoid(x); });
  if (op == &prim::softplus) return costly([](auto x) HWY_ATTR { return softplus(x); });
  if (op == &prim::gelu) return costly([](auto x) HWY_ATTR { return gelu(x); });
  if (op == &prim::gelu_tanh) return costly([](auto x) HWY_ATTR { return gelu_tanh(x); });

  // From a gradient and the forward op's output.
  if (op == &prim::relu_backward) {
    return cheap([](auto g, auto y) HWY_ATTR { return hn::IfThenZeroElse(y <= splat(y, 0), g); });
  }
  if (op == &prim::sigmoid_backward) return cheap([](auto g, auto y) HWY_ATTR { return g * y * (splat(y, 1) - y); });
  if (op == &prim::tanh_backward) {
    return cheap([](auto g, auto y) HWY_ATTR { return g * hn::NegMulAdd(y, y, splat(y, 1)); });
  }

  // From a gradient and the forward op's input.
  if (op == &prim::silu_backward) return costly([](auto g, auto x) HWY_ATTR { return g * silu_slope(x); });
  if (op == &prim::gelu_backward) return costly([](auto g, auto x) HWY_ATTR { return g * gelu_slope(x); });
  if (op == &prim::gelu_tanh_backward) return costly([](auto g, auto x) HWY_ATTR { return g * gelu_tanh_slope(x); });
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
