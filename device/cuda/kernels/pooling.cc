// Pooling and its gradients, with one thread for each element that is written. Unlike cuDNN's kernels, these keep NaN,
// send the gradient to the first maximum, and use no atomic sums.

#include "reel/core/fail.h"
#include "reel/device/cuda/jit/loop.h"
#include "reel/device/cuda/kernels.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cuda {
namespace {

Kernel prepare_pool(Gpu& gpu, KernelRequest& request) {
  const auto [window, count_include_pad] = request.attrs.as<PoolAttrs>();
  TensorSpec& y = request.outputs[0];
  y.lay_out(request.inputs.back().axis_order());
  Loop loop(request.op.name, y.shape, y.axis_order());
  loop.include("windows.cuh");
  loop.write("y", output(0), y);
  loop.coordinate("row", 2);
  loop.coordinate("column", 3);

  const auto list = [&](std::initializer_list<int64_t> numbers) {
    std::string text;
    for (const int64_t number : numbers) text += loop.number(number) + ", ";
    return text;
  };
  std::string lines = "const Pool pool{";
  for (const auto side : {&Size2d::height, &Size2d::width}) {
    lines += message("{{{}}}, ", list({window.image.*side, window.kernel.*side, window.stride.*side,
                                       window.padding.*side, window.output().*side}));
  }
  const Op* op = &request.op;
  lines += list({count_include_pad}) + "};\ny = pool." +
           (op == &prim::max_pool2d            ? "maximum("
            : op == &prim::max_pool2d_backward ? "maximum_gradient("
            : op == &prim::avg_pool2d          ? "average("
                                               : "average_gradient(");
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const TensorSpec& x = request.inputs[i];
    loop.pointer(message("image{}", i), input(i), first_along(x, {0b1100}));
    lines += message("Image<{}>{{image{}, {}}}, ", x.dtype, i, list({x.strides[2], x.strides[3]}));
  }
  return loop.map(gpu, lines + "row, column);");
}

}  // namespace

extern constinit const KernelTable pooling_kernels = {
    {&prim::max_pool2d, prepare_pool},
    {&prim::max_pool2d_backward, prepare_pool},
    {&prim::avg_pool2d, prepare_pool},
    {&prim::avg_pool2d_backward, prepare_pool},
};

}  // namespace reel::cuda
