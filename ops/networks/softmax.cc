// The backward ops take the gradient and the forward op's output.

#include "reel/ops/softmax.h"

#include "reel/core/dispatch.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/reduction.h"

namespace reel {
namespace {

Tensor total(const Tensor& x, const Call& call) { return sum(x, call.attrs.as<AxisAttrs>().axis, true); }

// The next three functions compute f16 and bf16 in f32, since those dtypes lose the small probabilities of many
// classes.
Tensors log_softmax_tangent(const Jvp& j) {
  const Tensor tangent = in_compute_dtype(j.tangent());
  return {(tangent - total(exp(in_compute_dtype(j.output())) * tangent, j.call)).astype(j.output().dtype())};
}

Tensors softmax_gradient(const Call& call) {
  const Tensor grad = in_compute_dtype(call[0]), output = in_compute_dtype(call[1]);
  return {(output * (grad - total(grad * output, call))).astype(call[0].dtype())};
}

// Where the gradients add up to 0, as in a row that a loss ignores, the probabilities do not affect the result. They
// may then be NaN without spoiling it.
Tensors log_softmax_gradient(const Call& call) {
  const Tensor grad = in_compute_dtype(call[0]), output = in_compute_dtype(call[1]), all = total(grad, call);
  return {(grad - exp(where(logical_and(all == 0, isnan(output)), 0, output)) * all).astype(call[0].dtype())};
}

Tensor along(const Op& op, const Tensor& x, int64_t axis) {
  return dispatch_one(op, {&x}, AxisAttrs{resolve_axis(op.name, axis, x.spec())});
}

void check_softmax(const Call& call) {
  require_axis(call, call.attrs.as<AxisAttrs>().axis);
  if (call.inputs.size() == 2) require_input(call, 1, call[0].spec());
}

}  // namespace

constinit const Op prim::softmax{
    .name = "softmax",
    .arity = 1,
    .attributes = layout_of<AxisAttrs>(),
    .check = check_softmax,
    .infer = like_floating_input,
    .keep = keep::outputs,
    .vjp = {[](Vjp& v) { return dispatch_one(prim::softmax_backward, {&v.grad(), &v.output()}, v.attrs()); }},
    .jvp = [](const Jvp& j) { return dispatch(prim::softmax_backward, {&j.tangent(), &j.output()}, j.call.attrs); },
    .batch = batching::along_axis,
};

constinit const Op prim::softmax_backward{
    .name = "softmax_backward",
    .arity = 2,
    .attributes = layout_of<AxisAttrs>(),
    .check = check_softmax,
    .infer = like_floating_input,
    .decompose = softmax_gradient,
    .batch = batching::along_axis,
};

constinit const Op prim::log_softmax{
    .name = "log_softmax",
    .arity = 1,
    .attributes = layout_of<AxisAttrs>(),
    .check = check_softmax,
    .infer = like_floating_input,
    .keep = keep::outputs,
    .vjp = {[](Vjp& v) { return dispatch_one(prim::log_softmax_backward, {&v.grad(), &v.output()}, v.attrs()); }},
    .jvp = log_softmax_tangent,
    .batch = batching::along_axis,
};

constinit const Op prim::log_softmax_backward{
    .name = "log_softmax_backward",
    .arity = 2,
    .attributes = layout_of<AxisAttrs>(),
    .check = check_softmax,
    .infer = like_floating_input,
    .decompose = log_softmax_gradient,
    .batch = batching::along_axis,
};

Tensor softmax(const Tensor& x, int64_t axis) { return along(prim::softmax, autocast::widened(x), axis); }

Tensor log_softmax(const Tensor& x, int64_t axis) { return along(prim::log_softmax, autocast::widened(x), axis); }

}  // namespace reel
