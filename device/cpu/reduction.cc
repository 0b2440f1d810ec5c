// Reductions, as a series of passes. Each pass shortens one run of axes by a fixed factor. So a sum is a tree whose
// shape depends only on the tensor's shape, and not on the number of threads.

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <type_traits>
#include <vector>

#include "reel/device/cpu/backend.h"
#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/element_types.h"
#include "reel/device/cpu/simd/reduce_loops.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

// Neighbouring axes in memory that are all reduced or all kept.
struct Run {
  int64_t size;
  bool reduced;
};

std::vector<Run> runs_of(const TensorSpec& input, AxisSet axes) {
  std::vector<Run> runs;
  for (const int64_t axis : input.axis_order()) {
    if (input.shape[axis] == 1) continue;
    if (runs.empty() || runs.back().reduced != axes.has(axis)) runs.push_back({1, axes.has(axis)});
    runs.back().size *= input.shape[axis];
  }
  return runs;
}

std::vector<ReducePass> plan_passes(const TensorSpec& input, AxisSet axes) {
  const std::vector<Run> runs = runs_of(input, axes);
  std::vector<ReducePass> passes;
  int64_t outer = input.size();
  int64_t inner = 1;
  for (auto run = runs.rbegin(); run != runs.rend(); ++run) {
    outer /= run->size;
    if (!run->reduced) inner *= run->size;
    for (int64_t count = run->reduced ? run->size : 1; count > 1; count = passes.back().chunks()) {
      passes.push_back({outer, count, inner, inner == 1 ? 2048 : 256});
    }
  }
  if (passes.empty()) passes.push_back({1, 1, inner, 1});  // Nothing to reduce, but the elements must be copied.
  return passes;
}

void run_pass(const ReducePass& pass, ReduceLoop loop, const void* input, void* output) {
  const int64_t task_size = std::min(pass.chunk, pass.count) * std::min(pass.inner, ReducePass::strip);
  parallel_for(pass.tasks(), grain_for(task_size),
               [&](int64_t begin, int64_t end) { loop(pass, input, output, begin, end); });
}

// The position of a row's first extreme or NaN, given the extreme of each chunk of the row.
template <class T>
int64_t locate(const T* row, const T* extremes, const ReducePass& pass, Reducer reducer) {
  int64_t best = 0;
  for (int64_t i = 1; i < pass.chunks() && !std::isnan(extremes[best]); ++i) {
    const bool no_better = reducer == Reducer::max ? extremes[i] <= extremes[best] : extremes[i] >= extremes[best];
    if (!no_better) best = i;
  }
  int64_t position = best * pass.chunk;
  while (row[position] != extremes[best] && !std::isnan(row[position])) ++position;
  return position;
}

Kernel ones_kernel(const TensorSpec& output) {
  return with_element_type(output.dtype, [count = output.size()]<class T>(T) {
    return Kernel{.run = [count](const Buffers& buffers) { std::fill_n(buffers.output<T>(0), count, 1); },
                  .implementation = "ones"};
  });
}

Kernel prepare_reduction(KernelRequest& request) {
  const auto attrs = request.attrs.as<ReduceAttrs>();
  TensorSpec& input = request.inputs[0];
  TensorSpec& output = request.outputs[0];
  convert_to(output, compute_dtype(output.dtype));
  if (input.size() == 0) return &request.op == &prim::prod ? ones_kernel(output) : zeros_kernel(output);
  input.lay_out(input.axis_order());
  lay_out_result(output, input, attrs);

  const Reducer reducer = &request.op == &prim::sum    ? Reducer::sum
                          : &request.op == &prim::prod ? Reducer::prod
                          : &request.op == &prim::max  ? Reducer::max
                                                       : Reducer::min;
  std::vector<ReducePass> passes = plan_passes(input, attrs.axes);
  Kernel kernel{.implementation = "Highway"};
  std::vector<size_t> partials;
  for (size_t i = 0; i + 1 < passes.size(); ++i) {
    partials.push_back(reserve_scratch(kernel.scratch_bytes, passes[i].results() * itemsize(output.dtype)));
  }
  kernel.run = [passes = std::move(passes), partials = std::move(partials), first = reduce_loop(reducer, input.dtype),
                later = reduce_loop(reducer, output.dtype)](const Buffers& buffers) {
    const void* source = buffers.inputs[0];
    for (size_t i = 0; i < passes.size(); ++i) {
      void* destination =
          i < partials.size() ? static_cast<std::byte*>(buffers.scratch) + partials[i] : buffers.outputs[0];
      run_pass(passes[i], i == 0 ? first : later, source, destination);
      source = destination;
    }
  };
  return kernel;
}

Kernel prepare_arg_reduction(KernelRequest& request) {
  const AxisSet axes = request.attrs.as<ReduceAttrs>().axes;
  TensorSpec& input = request.inputs[0];
  Shape order;  // One contiguous row for each result.
  for (const bool reduced : {false, true}) {
    for (int64_t axis = 0; axis < input.ndim(); ++axis) {
      if (axes.has(axis) == reduced) order.push_back(axis);
    }
  }
  input.lay_out(order);

  const Reducer reducer = &request.op == &prim::argmax ? Reducer::max : Reducer::min;
  const int64_t rows = request.outputs[0].size();
  const ReducePass pass{rows, input.size() / rows, 1, 128};
  Kernel kernel{.scratch_bytes = pass.results() * itemsize(input.dtype), .implementation = "Highway"};
  with_element_type(input.dtype, [&]<class T>(T) {
    kernel.run = [pass, reducer, loop = reduce_loop(reducer, input.dtype)](const Buffers& buffers) {
      run_pass(pass, loop, buffers.inputs[0], buffers.scratch);
      parallel_for(pass.outer, grain_for(pass.count), [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) {
          const T* extremes = static_cast<const T*>(buffers.scratch) + row * pass.chunks();
          buffers.output<int64_t>(0)[row] = locate(buffers.input<T>(0) + row * pass.count, extremes, pass, reducer);
        }
      });
    };
  });
  return kernel;
}

// Changes each of the results in place.
using Correction = std::function<void(void* results)>;

template <class T>
Correction for_each_of(int64_t count, const auto& correct) {
  return [=](void* results) {
    for (T& result : std::span(static_cast<T*>(results), count)) result = static_cast<T>(correct(result));
  };
}

// Corrects sums or products of distinct elements, each of which occurs `repeats` times. Integers are treated as
// unsigned, so that they wrap.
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

// Turns a position among the distinct elements into the position of that element's first repeat.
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

// For a large input with broadcast axes, reduces only the distinct elements, and then corrects for the repeats.
Kernel prepare_repeated_reduction(KernelRequest& request) {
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
  constexpr int64_t small = 4096;  // Up to this size, copying the elements is quicker.
  if (whole.size() <= small || distinct.size() == whole.size()) return {};

  const Attrs keeping_axes = ReduceAttrs{axes, true};
  const TensorSpec& output = request.outputs[0];
  KernelRequest inner{
      request.op, keeping_axes, {distinct}, {TensorSpec::row_major(request.op.name, result_shape, output.dtype)}};
  Kernel kernel = backend().prepare(inner);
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

}  // namespace

extern constinit const KernelTable reduction_kernels = {
    {&prim::sum, prepare_repeated_reduction, Takes::unchanged},
    {&prim::prod, prepare_repeated_reduction, Takes::unchanged},
    {&prim::max, prepare_repeated_reduction, Takes::unchanged},
    {&prim::min, prepare_repeated_reduction, Takes::unchanged},
    {&prim::argmax, prepare_repeated_reduction, Takes::unchanged},
    {&prim::argmin, prepare_repeated_reduction, Takes::unchanged},
    {&prim::sum, prepare_reduction, Takes::unchanged},
    {&prim::prod, prepare_reduction, Takes::unchanged},
    {&prim::max, prepare_reduction, Takes::unchanged},
    {&prim::min, prepare_reduction, Takes::unchanged},
    {&prim::argmax, prepare_arg_reduction},
    {&prim::argmin, prepare_arg_reduction},
};

}  // namespace reel::cpu
