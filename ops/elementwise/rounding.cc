#include "reel/ops/rounding.h"

#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/internal/elementwise.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

Tensor to_whole(const Op& op, Operand& x) { return is_floating(x.dtype()) ? apply(op, x.dtype(), x) : positive(x); }

// The primitive refuses f16 and bf16. Kernels compute those in f32, and a step of f32 would be rounded away.
Specs infer_nextafter(const Call& call) {
  if (is_half(call[0].dtype())) fail("nextafter: the primitive takes f32 or f64, not {}", call[0].spec());
  return infer_real(call);
}

// `x` holds f16 or bf16 values as f32. Returns an f32 that rounds to their nextafter in `format`. The step is from 5/8
// to 5/4 of the gap to the neighbour, even just below a power of 2, where that gap halves.
Tensor near_next_half(const Tensor& x, const Tensor& target, const FloatInfo& format) {
  const Tensor next = nextafter(x, target);
  const Tensor step = copysign(maximum(abs(x) * format.eps, format.smallest_normal * format.eps) * 0.625, target - x);
  return where(x == target, next, where(isinf(x), clip(next, format.min, format.max), next + stop_gradient(step)));
}

}  // namespace

constinit const Op prim::floor = unary_real_op("floor");
Tensor floor(Operand x) { return to_whole(prim::floor, x); }

constinit const Op prim::ceil = unary_real_op("ceil");
Tensor ceil(Operand x) { return to_whole(prim::ceil, x); }

constinit const Op prim::round = unary_real_op("round");
Tensor round(Operand x) { return to_whole(prim::round, x); }

constinit const Op prim::trunc = unary_real_op("trunc");
Tensor trunc(Operand x) { return to_whole(prim::trunc, x); }

constinit const Op prim::copysign =
    binary_real_op("copysign", {.inputs = Positions::only(0), .outputs = true},
                   [](Vjp& v) { return v.take_grad() * (reel::sign(v.input(0)) * reel::sign(v.output())); });
Tensor copysign(Operand x, Operand sign) { return compute_real(prim::copysign, x, sign); }

constinit const Op prim::nextafter =
    with_rule(infer_nextafter, binary_real_op("nextafter", {}, [](Vjp& v) { return v.take_grad(); }));
Tensor nextafter(Operand x, Operand target) {
  const DType dtype = real_result_dtype("nextafter", x, target);
  if (!is_half(dtype)) return apply(prim::nextafter, dtype, x, target);
  for (const DType step : {dtype, DType::f32}) {
    x.convert(step, target.tensor());
    target.convert(step, x.tensor());
  }
  return near_next_half(x.tensor(), target.tensor(), finfo(dtype)).astype(dtype);
}

}  // namespace reel
