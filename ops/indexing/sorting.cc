#include "reel/ops/sorting.h"

#include <algorithm>

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/gather.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/index_tensors.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

Specs infer_argsort(const Call& call) {
  const auto attrs = call.attrs.as<SortAttrs>();
  Shape shape = call[0].shape();
  if (attrs.axis < 0 || attrs.axis >= shape.ndim() || attrs.count < 0 || attrs.count > shape[attrs.axis]) {
    fail("argsort: cannot take the first {} elements on axis {} of {}", attrs.count, attrs.axis, call[0].spec());
  }
  shape[attrs.axis] = attrs.count;
  return {call.result(std::move(shape), DType::i64)};
}

Specs infer_searchsorted(const Call& call) {
  const TensorSpec &sorted = call[0].spec(), &values = call[1].spec();
  if (sorted.ndim() == 0) fail("searchsorted: {} has no axis to search", sorted);
  if (sorted.ndim() != values.ndim() ||
      !std::equal(sorted.shape.begin(), sorted.shape.end() - 1, values.shape.begin())) {
    fail("searchsorted: {} and the values, {}, must have the same axes before their last", sorted, values);
  }
  require_same_dtype("searchsorted", sorted, values);
  return {call.result(values.shape, DType::i64)};
}

// If all examples share the sorted sequence, it is not copied for each of them.
Tensors batch_searchsorted(const Batch& b) {
  if (b.has(0)) return batching::over_leading_axes(b);
  const int64_t last = b[0].ndim() - 1;
  const Tensor values = batching::merged(b[1], last);
  const Tensor places = dispatch_one(prim::searchsorted, {&b[0], &values}, b.call.attrs);
  return {batching::unmerged(places, b.size, b.outputs[0].shape, last)};
}

}  // namespace

constinit const Op prim::argsort{
    .name = "argsort",
    .arity = 1,
    .attributes = layout_of<SortAttrs>(),
    .infer = infer_argsort,
    .batch = batching::along_axis,
};

constinit const Op prim::searchsorted{
    .name = "searchsorted",
    .arity = 2,
    .attributes = layout_of<SearchAttrs>(),
    .infer = infer_searchsorted,
    .batch = batch_searchsorted,
};

Tensor argsort(const Tensor& x, int64_t axis, SortOptions options) {
  axis = resolve_axis("argsort", axis, x.spec());
  return dispatch_one(prim::argsort, {&x}, SortAttrs{axis, options.descending, x.shape()[axis]});
}

Tensor sort(const Tensor& x, int64_t axis, SortOptions options) {
  axis = resolve_axis("sort", axis, x.spec());
  return gather(x, argsort(x, axis, options), axis);
}

TopKResult top_k(const Tensor& x, int64_t k, int64_t axis, TopKOptions options) {
  axis = resolve_axis("top_k", axis, x.spec());
  if (k < 0 || k > x.shape()[axis]) {
    fail("top_k: k is {}, but must be from 0 to {} for axis {} of {}", k, x.shape()[axis], axis, x.spec());
  }
  const Tensor indices = dispatch_one(prim::argsort, {&x}, SortAttrs{axis, options.largest, k});
  return {gather(x, indices, axis), indices};
}

Tensor searchsorted(const Tensor& sorted, const Tensor& values, SearchSortedOptions options) {
  const DType dtype = promoted("searchsorted", sorted.dtype(), values.dtype());
  const Tensor sequence = sorted.astype(dtype), sought = (sorted.ndim() == 1 ? flatten(values) : values).astype(dtype);
  return reshape(dispatch_one(prim::searchsorted, {&sequence, &sought}, SearchAttrs{options.right}), values.shape());
}

std::vector<Tensor> nonzero(const Tensor& x) {
  if (x.ndim() == 0) fail("nonzero: {} has no axes to give coordinates on", x.spec());
  require_known("nonzero", x, "keep the shape by using `where`, or take a fixed number with `top_k`");
  std::vector<Tensor> coordinates(x.shape().size());
  Tensor rest = nonzero_positions(x);
  for (int64_t axis = x.ndim() - 1; axis > 0; --axis) {
    Tensor quotient = floor_divide(rest, x.shape()[axis]);
    coordinates[axis] = std::move(rest) - quotient * x.shape()[axis];
    rest = std::move(quotient);
  }
  coordinates[0] = std::move(rest);
  return coordinates;
}

Tensor count_nonzero(const Tensor& x, const Axes& axes, bool keepdims) {
  resolve_axes("count_nonzero", axes, x.spec());
  return sum(x.astype(DType::boolean), axes, keepdims);
}

}  // namespace reel
