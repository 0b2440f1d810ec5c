// Reductions of a tensor with broadcast axes. They reduce the distinct elements alone, and then allow for the repeats.

#include <functional>
#include <span>
#include <type_traits>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/simd/element_types.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

// Changes each of the results in place.
using Correction = std::function<void(void* results)>;

template <class T>
Correction for_each_of(int64_t count, const auto& correct) {
  return [=](void* results) {
    for (T& result : std::span(static_cast<T*>(results), count)) result = static_cast<T>(correct(result));
  };
}

// Integers are unsigned here, so that they wrap.
Correction repeat_totals(const Op& op, const TensorSpec& totals, int64_t repeats) {
  const auto make = [&]<class T>(T) {
    using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
    if (&op == &prim::sum) return for_each_of<T>(totals.size(), [=](Wide x) { return x * static_cast<Wide>(repeats); });
    return for_each_of<T>(totals.size(), [=](Wide x) {
      Wide power = 1;
      for (int64_t left = repeats; left > 0; left /= 2, x *= x) power *= left % 2 == 1 ? x : 1;
      return power;
    });
  };
  return is_floating(totals.dtype) ? with_float_type(totals.dtype, make) : make(uint64_t{});
}

// A position among the distinct elements becomes the first of its repeats.
Correction spread_positions(const Shape& whole, const Shape& distinct, AxisSet axes, int64_t count) {
  return for_each_of<int64_t>(count, [=](int64_t position) {
    int64_t spread = 0;
    for (int64_t axis = whole.ndim() - 1, stride = 1; axis >= 0; --axis) {
      if (!axes.has(axis)) continue;
      spread += position % distinct[axis] * stride;
      position /= distinct[axis];
      stride *= whole[axis];
    }
    return spread;
  });
}

}  // namespace

Kernel prepare_repeated_reduction(Backend& backend, const KernelRequest& request) {
  const TensorSpec& whole = request.inputs[0];
  const AxisSet axes = request.attrs.as<ReduceAttrs>().axes;
  TensorSpec distinct = whole;
  Shape result_shape(whole.shape.size(), 1);
  int64_t repeats = 1;
  for (int64_t axis = 0; axis < whole.ndim(); ++axis) {
    if (whole.strides[axis] == 0) distinct.shape[axis] = 1;
    if (whole.strides[axis] == 0 && axes.has(axis)) repeats *= whole.shape[axis];
    if (!axes.has(axis)) result_shape[axis] = distinct.shape[axis];
  }
  constexpr int64_t small = 4096;  // So few elements are quicker to copy.
  if (whole.size() <= small || distinct.size() == whole.size()) return {};

  const Attrs keeping_axes = ReduceAttrs{axes, true};
  const TensorSpec& output = request.outputs[0];
  KernelRequest inner{
      request.op, keeping_axes, {distinct}, {TensorSpec::row_major(request.op.name, result_shape, output.dtype)}};
  Kernel kernel = backend.prepare(inner);
  const TensorSpec &wanted = inner.inputs[0], &results = inner.outputs[0];

  Correction correct;
  if (&request.op == &prim::sum || &request.op == &prim::prod) correct = repeat_totals(request.op, results, repeats);
  if (&request.op == &prim::argmax || &request.op == &prim::argmin) {
    correct = spread_positions(whole.shape, distinct.shape, axes, results.size());
  }
  const TensorSpec destination = with_reduced_axes(output, whole.shape, axes);
  const TensorSpec repeated{destination.shape, broadcast_strides(results, destination.shape), results.dtype};
  const bool gathers = wanted.dtype != distinct.dtype || !wanted.same_layout(distinct);
  size_t bytes = 0;
  reserve_scratch(bytes, kernel.scratch_bytes);
  const size_t gathered_at = reserve_scratch(bytes, gathers ? wanted.bytes() : 0);
  const size_t results_at = reserve_scratch(bytes, results.bytes());
  kernel.scratch_bytes = bytes;
  kernel.run = [=, gather = gathers ? copy_kernel(distinct, wanted).run : nullptr, reduce = std::move(kernel.run),
                spread = copy_kernel(repeated, destination).run](const Buffers& buffers) {
    void *gathered = advance(buffers.scratch, gathered_at, 1), *reduced = advance(buffers.scratch, results_at, 1);
    if (gather) gather({buffers.inputs, &gathered, nullptr});
    reduce({gather ? &gathered : buffers.inputs, &reduced, buffers.scratch});
    if (correct) correct(reduced);
    spread({&reduced, buffers.outputs, nullptr});
  };
  return kernel;
}

}  // namespace reel::cpu
