// Softmax, log-softmax, cross-entropy and their backward ops. oneDNN's versions are not used, since they drop NaN.

#include <algorithm>
#include <span>

#include "reel/core/fail.h"
#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/softmax_loops.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

Kernel over_rows(const Op& op, DType dtype, int64_t rows, int64_t width) {
  auto run = [width, rows, loop = softmax_loop(op, dtype)](const Buffers& buffers) {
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
  return over_rows(request.op, output.dtype, output.size() / width, width);
}

Kernel prepare_cross_entropy(KernelRequest& request) {
  for (TensorSpec& input : request.inputs) input.lay_out_row_major();
  const size_t labels = request.inputs.size() - 1;
  const TensorSpec& logits = request.inputs[labels - 1];
  const int64_t rows = logits.shape[0], classes = logits.shape[1];
  Kernel kernel = over_rows(request.op, logits.dtype, rows, classes);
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
    {&prim::softmax, prepare_softmax},
    {&prim::softmax_backward, prepare_softmax},
    {&prim::log_softmax, prepare_softmax},
    {&prim::log_softmax_backward, prepare_softmax},
    {&prim::cross_entropy, prepare_cross_entropy},
    {&prim::cross_entropy_backward, prepare_cross_entropy},
};

}  // namespace reel::cpu
