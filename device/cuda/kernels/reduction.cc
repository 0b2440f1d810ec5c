// sum, prod, max, min, argmax and argmin.

#include "reel/core/fail.h"
#include "reel/device/cuda/jit/loop.h"
#include "reel/device/cuda/kernels.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cuda {
namespace {

Kernel prepare_reduction(Gpu& gpu, KernelRequest& request) {
  const auto attrs = request.attrs.as<ReduceAttrs>();
  const Op* op = &request.op;
  const TensorSpec& x = request.inputs[0];
  TensorSpec& y = request.outputs[0];
  if (x.size() == 0 && op == &prim::prod) {
    Loop loop("ones", y.shape, y.axis_order());
    loop.write("y", output(0), y);
    return loop.map(gpu, "y = 1;");
  }
  if (x.size() == 0) return zeros_kernel(gpu, y);
  lay_out_result(y, x, attrs);

  Loop loop(op->name, x.shape, x.axis_order());
  loop.read("x", input(0), x);
  loop.write("y", output(0), with_reduced_axes(y, x.shape, attrs.axes));
  const bool largest = op == &prim::max || op == &prim::argmax;
  std::string type = op == &prim::sum    ? message("Sum<{}>", wide_name(y.dtype))
                     : op == &prim::prod ? message("Product<{}>", wide_name(y.dtype))
                                         : message("Extreme<{}, {}>", wide_name(x.dtype), largest);
  std::string step = "total.add(x);";
  if (op == &prim::argmax || op == &prim::argmin) {
    Strides counting(x.shape.size(), 0);  // In row-major order over the reduced axes.
    for (int64_t axis = x.ndim() - 1, stride = 1; axis >= 0; --axis) {
      if (attrs.axes.has(axis)) counting[axis] = std::exchange(stride, stride * x.shape[axis]);
    }
    loop.position("place", counting);
    type = message("Position<{}, {}>", wide_name(x.dtype), largest);
    step = "total.add(x, place);";
  }
  return loop.reduce(gpu, {attrs.axes, {{"total", type}}, step, "y = total.value;"});
}

}  // namespace

extern constinit const KernelTable reduction_kernels = {
    {&prim::sum, prepare_reduction}, {&prim::prod, prepare_reduction},   {&prim::max, prepare_reduction},
    {&prim::min, prepare_reduction}, {&prim::argmax, prepare_reduction}, {&prim::argmin, prepare_reduction},
};

}  // namespace reel::cuda
