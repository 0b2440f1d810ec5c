// Softmax, log-softmax, cross-entropy and their backward ops. oneDNN's versions are not used, since they drop NaN.

#include <algorithm>
#include <span>

#include "reel/core/fail.h"
#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/copy_loops.h"
#include "reel/device/cpu/simd/element_types.h"
#include "reel/device/cpu/simd/softmax_loops.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

// For f16 and bf16: each thread converts a few rows at a time, which stay in the cache.
Kernel over_narrow_rows(const KernelRequest& request, int64_t rows, int64_t width) {
  struct Column {
    int64_t size;  // In each row.
    size_t item_bytes;
    ConvertLoop convert;
    size_t place;
  };
  const int64_t height = std::max<int64_t>(1024 / std::max<int64_t>(width, 1), 1);
  const int64_t parts = std::clamp<int64_t>(rows / grain_for(4 * width), 1, usable_threads());
  const size_t inputs = request.inputs.size();
  size_t part_bytes = 0;
  InlineVector<Column, 4> columns;
  for (size_t i = 0; i <= inputs; ++i) {
    const TensorSpec& spec = i < inputs ? request.inputs[i] : request.outputs[0];
    const ConvertLoop convert = !is_half(spec.dtype) ? nullptr
                                : i < inputs         ? convert_loop(spec.dtype, DType::f32)
                                                     : convert_loop(DType::f32, spec.dtype);
    const int64_t size = spec.size() / rows;
    columns.push_back(
        {size, itemsize(spec.dtype), convert, reserve_scratch(part_bytes, height * size * sizeof(float))});
  }
  auto run = [=, loop = softmax_loop(request.op, DType::f32)](const Buffers& buffers) {
    const auto run_rows = [&](void* scratch, int64_t first, int64_t count) {
      std::array<const void*, 3> given{};
      for (size_t i = 0; i < inputs; ++i) {
        const auto& [size, item_bytes, convert, place] = columns[i];
        given[i] = advance(buffers.inputs[i], first * size, item_bytes);
        if (convert)
          convert(std::exchange(given[i], advance(scratch, 1, place)), advance(scratch, 1, place), count * size);
      }
      const auto& [size, item_bytes, convert, place] = columns.back();
      void* destination = advance(buffers.outputs[0], first * size, item_bytes);
      void* results = convert ? advance(scratch, 1, place) : destination;
      loop({given.data(), &results, nullptr}, width, 0, count);
      if (convert) convert(results, destination, count * size);
    };
    parallel_for(parts, 1, [&](int64_t begin, int64_t end) {
      for (int64_t row = rows * begin / parts, last = rows * end / parts; row < last; row += height) {
        run_rows(advance(buffers.scratch, begin, part_bytes), row, std::min(height, last - row));
      }
    });
  };
  return {.run = run, .scratch_bytes = parts * part_bytes, .implementation = "Highway"};
}

Kernel over_rows(const KernelRequest& request, int64_t rows, int64_t width) {
  const DType dtype = request.outputs[0].dtype;
  if (is_half(dtype) || is_half(request.inputs[0].dtype)) return over_narrow_rows(request, rows, width);
  auto run = [width, rows, loop = softmax_loop(request.op, dtype)](const Buffers& buffers) {
    parallel_for(rows, grain_for(4 * width), [&](int64_t begin, int64_t end) { loop(buffers, width, begin, end); });
  };
  return {.run = run, .implementation = "Highway"};
}

Kernel prepare_softmax(KernelRequest& request) {
  const int64_t axis = request.attrs.as<AxisAttrs>().axis;
  TensorSpec& output = request.outputs[0];
  Shape order = request.inputs.back().axis_order();
  order.erase(std::ranges::find(order, axis));
  order.push_back(axis);
  output.lay_out(order);
  for (TensorSpec& input : request.inputs) input.lay_out(order);

  const int64_t width = output.shape[axis];
  return over_rows(request, output.size() / width, width);
}

Kernel prepare_cross_entropy(KernelRequest& request) {
  for (TensorSpec& input : request.inputs) input.lay_out_row_major();
  const size_t labels = request.inputs.size() - 1;
  const TensorSpec& logits = request.inputs[labels - 1];
  const int64_t rows = logits.shape[0], classes = logits.shape[1];
  Kernel kernel = over_rows(request, rows, classes);
  kernel.run = [=, run = std::move(kernel.run)](const Buffers& buffers) {
    for (const int64_t label : std::span(buffers.input<int64_t>(labels), rows)) {
      if (label < 0 || label >= classes) fail("cross_entropy: label {} is out of range for {} classes", label, classes);
    }
    run(buffers);
  };
  if (&request.op == &prim::cross_entropy_backward) kernel.may_overwrite = {Positions::only(1)};
  return kernel;
}

}  // namespace

extern constinit const KernelTable softmax_kernels = {
    {&prim::softmax, prepare_softmax, Takes::unchanged},
    {&prim::softmax_backward, prepare_softmax, Takes::unchanged},
    {&prim::log_softmax, prepare_softmax, Takes::unchanged},
    {&prim::log_softmax_backward, prepare_softmax, Takes::unchanged},
    {&prim::cross_entropy, prepare_cross_entropy, Takes::unchanged},
    {&prim::cross_entropy_backward, prepare_cross_entropy, Takes::unchanged},
};

}  // namespace reel::cpu
