// The backward ops take the gradient and the forward op's output.

#include "reel/ops/softmax.h"

#include "reel/core/dispatch.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/autocasting.h"
#include "reel/ops/checks.h"
#include "reel/ops/comparison.h"
#include "reel/ops/primitives.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/reduction.h"
#include "reel/ops/rules.h"

namespace reel {
namespace {

Tensor total(const Tensor& x, const Call& call) { return sum(x, call.attrs.as<AxisAttrs>().axis, true); }

// Where the gradients add up to 0, as in a row that a loss ignores, the probabilities have no part and may be NaN.
Tensors decompose_log_backward(const Call& call) {
  const Tensor all = total(call[0], call);
  return {call[0] - exp(where(logical_and(all == 0, isnan(call[1])), 0, call[1])) * all};
}

Tensor along(const Op& op, const Tensor& x, int64_t axis) {
  return dispatch_one(op, {&x}, AxisAttrs{resolve_axis(op.name, axis, x.spec())});
}

}  // namespace

constinit const Op prim::softmax{
    .name = "softmax",
    .infer = like_floating_input,
    .keep = keep::outputs,
    .vjp = {[](Vjp& v) { return dispatch_one(prim::softmax_backward, {&v.grad(), &v.output()}, v.attrs()); }},
    .jvp = [](const Jvp& j) { return dispatch(prim::softmax_backward, {&j.tangent(), &j.output()}, j.call.attrs); },
    .batch = batching::along_axis,
};

constinit const Op prim::softmax_backward{
    .name = "softmax_backward",
    .infer = like_floating_input,
    .decompose = [](const Call& call) -> Tensors { return {call[1] * (call[0] - total(call[0] * call[1], call))}; },
    .batch = batching::along_axis,
};

constinit const Op prim::log_softmax{
    .name = "log_softmax",
    .infer = like_floating_input,
    .keep = keep::outputs,
    .vjp = {[](Vjp& v) { return dispatch_one(prim::log_softmax_backward, {&v.grad(), &v.output()}, v.attrs()); }},
    .jvp = [](const Jvp& j) -> Tensors { return {j.tangent() - total(reel::exp(j.output()) * j.tangent(), j.call)}; },
    .batch = batching::along_axis,
};

constinit const Op prim::log_softmax_backward{
    .name = "log_softmax_backward",
    .infer = like_floating_input,
    .decompose = decompose_log_backward,
    .batch = batching::along_axis,
};

Tensor softmax(const Tensor& x, int64_t axis) { return along(prim::softmax, autocast::widened(x), axis); }

Tensor log_softmax(const Tensor& x, int64_t axis) { return along(prim::log_softmax, autocast::widened(x), axis); }

}  // namespace reel
