// Reductions, as a series of passes that each shorten one run of axes by a fixed factor. A sum is thus a tree, whose
// shape depends only on the tensor's, and not on the number of threads.

#include <algorithm>
#include <cmath>
#include <vector>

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

}  // namespace

Kernel prepare_reduction(KernelRequest& request) {
  const auto attrs = request.attrs.as<ReduceAttrs>();
  TensorSpec& input = request.inputs[0];
  TensorSpec& output = request.outputs[0];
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

}  // namespace reel::cpu
