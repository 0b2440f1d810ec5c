// Matrix products as reductions, for what cuBLASLt does not do, such as integers.

#include "reel/core/fail.h"
#include "reel/device/cuda/host/fallbacks.h"
#include "reel/device/cuda/jit/loop.h"
#include "reel/device/cuda/kernels.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cuda {
namespace {

Kernel prepare_plain_matmul(Gpu& gpu, KernelRequest& request) {
  const TensorSpec &a = request.inputs[0], &b = request.inputs[1], &y = request.outputs[0];
  if (a.size() == 0) return zeros_kernel(gpu, y);
  if (is_floating(y.dtype)) note_fallback(Fallback::rejected_product, format_as(request));

  // The loop has the product's axes, without leading axes of size 1, and with the inner axis inserted before the
  // columns.
  const auto spread = [&](const TensorSpec& matrices, int64_t missing) {
    TensorSpec spec{.dtype = matrices.dtype};
    for (int64_t axis = -matrices.ndim(); axis < 0; ++axis) {
      if (axis < -2 && y.shape[axis] == 1) continue;
      spec.shape.push_back(matrices.shape[axis]);
      spec.strides.push_back(matrices.strides[axis]);
    }
    spec.shape.insert(spec.shape.end() + missing + 1, 1);
    spec.strides.insert(spec.strides.end() + missing + 1, 0);
    return spec;
  };
  TensorSpec all = spread(y, -2);
  all.shape[-2] = a.shape[-1];
  all.lay_out_row_major();
  Loop loop(request.op.name, all.shape, all.axis_order());
  loop.read("a", input(0), spread(a, -1));
  loop.read("b", input(1), spread(b, -3));
  loop.write("y", output(0), spread(y, -2));
  return loop.reduce(gpu, {.axes = only_axis(all.ndim() - 2),
                           .totals = {{"total", message("Sum<{}>", wide_name(y.dtype))}},
                           .step = "total.add(formula::multiply(a, b));",
                           .finish = "y = total.value;"});
}

}  // namespace

extern constinit const KernelTable plain_matmul_kernels = {
    {&prim::matmul, prepare_plain_matmul},
};

}  // namespace reel::cuda
