#include "reel/distributed/collectives.h"

#include "reel/core/backend.h"
#include "reel/core/default_dtype.h"
#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/distributed/primitives.h"
#include "reel/distributed/world.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/manipulation.h"
#include "reel/ops/reduction.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"

namespace reel::distributed {
namespace {

Tensor exchanged(const Op& op, const Tensor& x, const Attrs& attrs = {}) {
  return prim::in_turn(op, x.device(), {x}, attrs);
}

bool is_extreme(Reduce how) { return how == Reduce::max || how == Reduce::min; }

// Gathers all values instead of asking the transport for the extreme. MPI and NCCL promise nothing about NaN, and the
// gradient has to know which rank's value was taken.
Tensor extreme(const Tensor& x, Reduce how) {
  const Tensor all = exchanged(prim::all_gather, x);
  return how == Reduce::max ? max(all, 0) : min(all, 0);
}

// The sum over the ranks of integers or bools, as floating-point numbers. It does not wrap around: the high and the low
// halves of 64-bit integers are summed apart.
Tensor exact_total(const Op& op, const Tensor& x) {
  if (itemsize(x.dtype()) < itemsize(DType::i64)) return exchanged(op, x.astype(DType::i64)).astype(default_dtype());
  constexpr int64_t half = int64_t{1} << 32;
  const Tensor halves = stack({floor_divide(x, half), remainder(x, half)}, -1);
  const std::vector<Tensor> sums = unstack(exchanged(op, halves).astype(DType::f64), -1);
  return (sums[0] * half + sums[1]).astype(default_dtype());
}

Tensor sum_or_mean(const Op& op, const Tensor& x, Reduce how) {
  if (how == Reduce::sum) return exchanged(op, x.dtype() == DType::boolean ? x.astype(DType::i64) : x);
  if (!is_floating(x.dtype())) return exact_total(op, x) / world_size();
  return (exchanged(op, x.astype(compute_dtype(x.dtype()))) / world_size()).astype(x.dtype());
}

}  // namespace

Tensor all_reduce(const Tensor& x, Reduce how) {
  return is_extreme(how) ? extreme(x, how) : sum_or_mean(prim::all_reduce, x, how);
}

Tensor broadcast(const Tensor& x, int root) {
  if (root < 0 || root >= world_size()) fail("broadcast: the root is {}, but there are {} ranks", root, world_size());
  return exchanged(prim::broadcast, x, prim::RootAttrs{root});
}

Tensor all_gather(const Tensor& x, int64_t axis) {
  if (x.ndim() == 0) return all_gather(expand_dims(x, 0), axis);
  axis = resolve_axis("all_gather", axis, x.spec());
  return flatten(moveaxis(exchanged(prim::all_gather, x), 0, axis), axis, axis + 1);
}

Tensor reduce_scatter(const Tensor& x, int64_t axis, Reduce how) {
  axis = resolve_axis("reduce_scatter", axis, x.spec());
  if (x.shape()[axis] % world_size() != 0) {
    fail("reduce_scatter: axis {} of {} cannot be split evenly between {} ranks", axis, x.spec(), world_size());
  }
  Shape split(x.shape().begin(), x.shape().begin() + axis);
  split.push_back(world_size());
  for (int64_t i = axis; i < x.ndim(); ++i) split.push_back(x.shape()[i] / (i == axis ? world_size() : 1));
  const Tensor parts = moveaxis(reshape(x, split), axis, 0);
  return is_extreme(how) ? extreme(parts, how)[rank()] : sum_or_mean(prim::reduce_scatter, parts, how);
}

void barrier(Device device) {
  prim::in_turn(prim::barrier, device, {});
  if (!Interceptor::any_keeps_ops()) backend_for(device).synchronize();
}

}  // namespace reel::distributed
