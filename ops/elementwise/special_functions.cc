#include "reel/ops/special_functions.h"

#include <limits>
#include <numbers>

#include "reel/core/autocast.h"
#include "reel/core/fail.h"
#include "reel/core/inspection.h"
#include "reel/ops/activation.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/elementwise.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// The slope of erf at 0.
constexpr double erf_slope = 2 * std::numbers::inv_sqrtpi;

// The primitive's first input is the order: one whole number from 1 to 170, in the dtype of `x`. Any other gives NaN.
Specs infer_polygamma(const Call& call) {
  if (call[0].size() != 1) fail("polygamma: the order must be one number, not {}", call[0].spec());
  return infer_real(call);
}

Tensor polygamma_of(Operand order, Operand x) { return apply(prim::polygamma, floating(x.dtype()), order, x); }

// xlogy's `y`, replaced with 1 where `x` is 0 and `y` is at most 0. This keeps the derivatives of every order finite
// there.
Tensor guarded_y(const Vjp& v) { return where(logical_and(v.input(0) == 0, v.input(1) <= 0), 1, v.input(1)); }

// The share of exp(a) in exp(a) + exp(b). Equal infinities need a special case, since their difference is NaN. Two of
// +inf get half each, and two of -inf get nothing.
Tensor share_of_sum(const Tensor& a, const Tensor& b) {
  const inspection::Unchecked unchecked;
  return sigmoid(where(logical_and(a == b, isinf(a)), minimum(stop_gradient(a), 0), a - b));
}

}  // namespace

constinit const Op prim::erfc = unary_real_op(
    "erfc", keep::inputs, wide([](Vjp& v) { return v.take_grad() * (-erf_slope * reel::exp(-square(v.input(0)))); }));
Tensor erfc(Operand x) { return apply(prim::erfc, floating(x.dtype()), x); }

constinit const Op prim::erfinv =
    unary_real_op("erfinv", keep::everything,
                  wide([](Vjp& v) { return v.take_grad() * (reel::exp(square(v.output())) / erf_slope); }));
Tensor erfinv(Operand x) { return apply(prim::erfinv, floating(x.dtype()), x); }

constinit const Op prim::lgamma =
    unary_real_op("lgamma", keep::inputs, wide([](Vjp& v) { return v.take_grad() * reel::digamma(v.input(0)); }));
Tensor lgamma(Operand x) { return apply(prim::lgamma, floating(x.dtype()), x); }

constinit const Op prim::digamma =
    unary_real_op("digamma", keep::inputs, wide([](Vjp& v) { return v.take_grad() * polygamma_of(1, v.input(0)); }));
Tensor digamma(Operand x) { return apply(prim::digamma, floating(x.dtype()), x); }

constinit const Op prim::polygamma =
    with_rule(infer_polygamma, binary_real_op("polygamma", keep::inputs, nullptr, wide([](Vjp& v) {
                                                return v.take_grad() * polygamma_of(v.input(0) + 1, v.input(1));
                                              })));
Tensor polygamma(int64_t order, Operand x) {
  if (order < 0 || order > 170) fail("polygamma: the order must be from 0 to 170, not {}", order);
  return order == 0 ? digamma(std::move(x)) : polygamma_of(order, std::move(x));
}

constinit const Op prim::xlogy =
    binary_real_op("xlogy", keep::inputs, wide([](Vjp& v) { return v.take_grad() * reel::log(guarded_y(v)); }),
                   wide([](Vjp& v) { return v.take_grad() * (v.input(0) / guarded_y(v)); }));
Tensor xlogy(Operand x, Operand y) { return compute_real(prim::xlogy, x, y); }

constinit const Op prim::logaddexp = binary_real_op(
    "logaddexp", keep::inputs, wide([](Vjp& v) { return v.take_grad() * share_of_sum(v.input(0), v.input(1)); }),
    wide([](Vjp& v) { return v.take_grad() * share_of_sum(v.input(1), v.input(0)); }));
Tensor logaddexp(Operand a, Operand b) { return compute_real(prim::logaddexp, a, b); }

Tensor logsumexp(const Tensor& x, const Axes& axes, bool keepdims) {
  resolve_axes("logsumexp", axes, x.spec());
  const DType dtype = floating(x.dtype());
  const Tensor terms = x.astype(compute_dtype(dtype));

  // Any finite shift gives the same function, so the shift needs no gradient. An empty tensor has no maximum, so its
  // sum, which is 0, serves instead.
  const Tensor largest = (x.size() > 0 ? max : sum)(stop_gradient(terms), axes, true);
  const Tensor shift = where(isfinite(largest), largest, 0);
  const Tensor total = sum(exp(terms - shift), axes, keepdims);
  const Tensor vanishes = total == 0;
  const Tensor result = where(vanishes, -infinity, log(where(vanishes, 1, total)) + reshape(shift, total.shape()));
  return Autocast::dtype() ? result : result.astype(dtype);
}

}  // namespace reel
