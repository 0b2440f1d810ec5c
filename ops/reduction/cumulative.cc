#include "reel/ops/cumulative.h"

#include <algorithm>
#include <vector>

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/gather.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/numbers.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/manipulation.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

Tensor accumulable(const Tensor& x) { return autocast::widened(x.astype(total_dtype(x.dtype()))); }

void require_accumulable(const Call& call) {
  if (call[0].dtype() != total_dtype(call[0].dtype())) {
    fail("{}: the primitive takes floats, i64 or u64, not {}", call.op.name, call[0].spec());
  }
}

Specs infer_scan(const Call& call) {
  require_accumulable(call);
  const TensorSpec& x = call[0].spec();
  require_axis(call, call.attrs.as<AxisAttrs>().axis);
  for (const Tensor* input : call.inputs) {
    require_same_dtype(call.op.name, x, input->spec());
    require_shape(call.op.name, "second input", input->spec(), x.shape);
  }
  return {call.result(x.shape, x.dtype)};
}

Tensor but_first(const Tensor& x, int64_t axis) { return slice(x, axis, Slice(1, {})); }
Tensor but_last(const Tensor& x, int64_t axis) { return slice(x, axis, Slice(0, -1)); }

// Broadcasts a 0-d tensor to `count` slices along `axis`, which can be joined to `x`.
Tensor slices_of(const Tensor& value, int64_t count, const Tensor& x, int64_t axis) {
  return broadcast_to(value, with_size(x.shape(), axis, count));
}

// Pads the start of `axis` with `value`, up to a length of `size`.
Tensor padded(double value, const Tensor& x, int64_t axis, int64_t size) {
  return concat({slices_of(scalar_tensor(value, x.dtype(), x.device()), size - x.shape()[axis], x, axis), x}, axis);
}

// Shifts `x` one place towards the end of `axis`, and puts `value` in the first place.
Tensor delayed(double value, const Tensor& x, int64_t axis) {
  return padded(value, but_last(x, axis), axis, x.shape()[axis]);
}

Tensor recur(const Tensor& a, const Tensor& b, int64_t axis) {
  return dispatch_one(prim::recurrence, {&a, &b}, AxisAttrs{axis});
}

// x[i] * y[i - 1]. Element 0 of the result is 0, even if x[0] is infinite.
Tensor times_previous(const Tensor& x, const Tensor& y, int64_t axis) {
  return padded(0, but_first(x, axis) * but_last(y, axis), axis, x.shape()[axis]);
}

// The gradient of b is the same recurrence run backwards: db[i] = g[i] + a[i + 1] * db[i + 1].
Tensors recurrence_rule(Vjp& v) {
  const int64_t axis = v.attrs().as<AxisAttrs>().axis;
  const Tensor factors = delayed(0, flip(v.input(0), axis), axis);
  const Tensor of_b = flip(recur(factors, flip(v.grad(), axis), axis), axis);
  return {v.wants(0) ? times_previous(of_b, v.output(), axis) : Tensor(), of_b};
}

Tensors recurrence_tangent(const Jvp& j) {
  const int64_t axis = j.call.attrs.as<AxisAttrs>().axis;
  const Tensor through_a = j.has(0) ? times_previous(j.tangent(0), j.output(), axis) : Tensor();
  return {recur(j.input(0), add_defined(through_a, j.tangent(1)), axis)};
}

Tensor cumsum_rule(Vjp& v) {
  const int64_t axis = v.attrs().as<AxisAttrs>().axis;
  return flip(cumsum(flip(v.grad(), axis), axis), axis);
}

// For each element, the product of the other elements that are reduced with it. That is the product of the earlier
// elements times the product of the later ones.
Tensor product_of_others(const Tensor& x, AxisSet axes) {
  Shape order, rows;
  int64_t length = 1;
  for (const bool reduced : {false, true}) {
    for (int64_t axis = 0; axis < x.ndim(); ++axis) {
      if (axes.has(axis) != reduced) continue;
      order.push_back(axis);
      if (reduced) length *= x.shape()[axis];
      if (!reduced) rows.push_back(x.shape()[axis]);
    }
  }
  const int64_t last = rows.ndim();
  rows.push_back(length);
  const Tensor turned = transpose(in_compute_dtype(x), order), lines = reshape(turned, rows);
  const auto of_earlier = [&](const Tensor& factors) { return cumprod(delayed(1, factors, last), last); };
  const Tensor others = of_earlier(lines) * flip(of_earlier(flip(lines, last)), last);
  return transpose(reshape(others, turned.shape()), inverse_order(order));
}

Tensor prod_rule(Vjp& v) {
  const AxisSet axes = v.attrs().as<ReduceAttrs>().axes;
  Shape kept = v.input(0).shape();
  for (int64_t axis = 0; axis < kept.ndim(); ++axis) kept[axis] = axes.has(axis) ? 1 : kept[axis];
  return (reshape(v.grad(), kept) * product_of_others(v.input(0), axes)).astype(v.input(0).dtype());
}

Tensors prod_tangent(const Jvp& j) {
  const Tensor terms = j.tangent() * product_of_others(j.input(0), j.call.attrs.as<ReduceAttrs>().axes);
  return {dispatch_one(prim::sum, {&terms}, j.call.attrs).astype(j.output().dtype())};
}

Tensor cumulative(std::string_view caller, decltype(cumsum) scan, double initial, const Tensor& x,
                  std::optional<int64_t> given_axis, CumulativeOptions options) {
  if (!given_axis && x.ndim() > 1) fail("{}: {} has more than one axis, so name the one to go along", caller, x.spec());
  const int64_t axis = resolve_axis(caller, given_axis.value_or(0), x.spec());
  const Tensor totals = scan(x, axis);
  return options.include_initial ? padded(initial, totals, axis, x.shape()[axis] + 1) : totals;
}

// The primitive finds only positions, so the derivatives are those of take_along_axis.
Tensor running_extremes(std::string_view caller, const Tensor& x, std::optional<int64_t> axis, bool largest) {
  if (!axis) return running_extremes(caller, flatten(x), 0, largest);
  const ExtremeAttrs attrs{resolve_axis(caller, *axis, x.spec()), largest};
  return take_along_axis(x, dispatch_one(prim::running_extreme, {&x}, attrs), attrs.axis);
}

}  // namespace

constinit const Op prim::prod{
    .name = "prod",
    .arity = 1,
    .attributes = layout_of<ReduceAttrs>(),
    .check = check_reduction,
    .infer =
        [](const Call& call) {
          require_accumulable(call);
          return prim::sum.infer(call);
        },
    .keep = keep::inputs,
    .vjp = {prod_rule},
    .jvp = prod_tangent,
    .batch = batching::reduction,
};

constinit const Op prim::cumsum{
    .name = "cumsum",
    .arity = 1,
    .attributes = layout_of<AxisAttrs>(),
    .infer = infer_scan,
    .vjp = {cumsum_rule},
    .jvp = tangents::linear,
    .batch = batching::along_axis,
};

// (a, b) returns y, where y[0] = b[0] and y[i] = a[i] * y[i - 1] + b[i]. a[0] is not used.
constinit const Op prim::recurrence{
    .name = "recurrence",
    .arity = 2,
    .attributes = layout_of<AxisAttrs>(),
    .infer = infer_scan,
    .keep = {.inputs = Positions::only(0), .outputs = true},
    .joint_vjp = recurrence_rule,
    .jvp = recurrence_tangent,
    .batch = batching::along_axis,
};

constinit const Op prim::running_extreme{
    .name = "running_extreme",
    .arity = 1,
    .attributes = layout_of<ExtremeAttrs>(),
    .infer = [](const Call& call) -> Specs {
      require_axis(call, call.attrs.as<ExtremeAttrs>().axis);
      return {call.result(call[0].shape(), DType::i64)};
    },
    .batch = batching::along_axis,
};

Tensor prod(const Tensor& x, const Axes& axes, bool keepdims) {
  const ReduceAttrs attrs{resolve_axes("prod", axes, x.spec()), keepdims};
  const Tensor factors = accumulable(x);
  return dispatch_one(prim::prod, {&factors}, attrs);
}

Tensor cumsum(const Tensor& x, std::optional<int64_t> axis) {
  if (!axis) return cumsum(flatten(x), 0);
  const AxisAttrs attrs{resolve_axis("cumsum", *axis, x.spec())};
  const Tensor terms = accumulable(x);
  return dispatch_one(prim::cumsum, {&terms}, attrs);
}

Tensor cumprod(const Tensor& x, std::optional<int64_t> axis) {
  if (!axis) return cumprod(flatten(x), 0);
  const int64_t along = resolve_axis("cumprod", *axis, x.spec());
  // f16 and bf16 are computed in f32, since the derivative holds products of later factors, which the result does not.
  const Tensor given = accumulable(x), factors = in_compute_dtype(given), first = slice(factors, along, Slice(0, 1));
  const Tensor nothing = scalar_tensor(-0.0, factors.dtype(), x.device());  // Adding -0 keeps a zero's sign.
  const Tensor rest = slices_of(nothing, x.shape()[along] - first.shape()[along], x, along);
  return recur(factors, concat({first, rest}, along), along).astype(given.dtype());
}

Tensor cummax(const Tensor& x, std::optional<int64_t> axis) {
  return running_extremes("cummax", x, axis, /*largest=*/true);
}

Tensor cummin(const Tensor& x, std::optional<int64_t> axis) {
  return running_extremes("cummin", x, axis, /*largest=*/false);
}

Tensor cumulative_sum(const Tensor& x, std::optional<int64_t> axis, CumulativeOptions options) {
  return cumulative("cumulative_sum", cumsum, 0, x, axis, options);
}

Tensor cumulative_prod(const Tensor& x, std::optional<int64_t> axis, CumulativeOptions options) {
  return cumulative("cumulative_prod", cumprod, 1, x, axis, options);
}

Tensor diff(const Tensor& x, const DiffOptions& options) {
  const int64_t axis = resolve_axis("diff", options.axis, x.spec());
  if (options.n < 0) fail("diff: n is {}, but must be at least 0", options.n);
  if (options.n == 0) return x;
  std::vector<Tensor> parts;
  for (const Tensor* part : {&options.prepend, &x, &options.append}) {
    if (part->defined()) parts.push_back(part->ndim() == 0 ? slices_of(*part, 1, x, axis) : *part);
  }
  Tensor result = parts.size() == 1 ? x : concat(parts, axis);
  for (int64_t round = 0; round < options.n && result.shape()[axis] > 0; ++round) {
    const Tensor later = but_first(result, axis), earlier = but_last(result, axis);
    result = result.dtype() == DType::boolean ? later != earlier : later - earlier;
  }
  return result;
}

}  // namespace reel
