// Softmax, log-softmax, cross-entropy and their backward ops. Each kernel passes over a row to compute its totals. It
// passes over the row again if it has a result for each element.

#include "reel/core/fail.h"
#include "reel/device/cuda/jit/loop.h"
#include "reel/device/cuda/kernels.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cuda {
namespace {

Kernel prepare_softmax(Gpu& gpu, KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  request.outputs[0].lay_out(x.axis_order());
  Loop loop(request.op.name, x.shape, x.axis_order());
  loop.read("x", input(0), x);
  loop.write("y", output(0), request.outputs[0]);
  const bool logarithm = &request.op == &prim::log_softmax;
  return loop.reduce(
      gpu,
      {.axes = only_axis(request.attrs.as<AxisAttrs>().axis),
       .totals = {{"row", message("Exponentials<{}>", wide_name(x.dtype))}},
       .step = "row.add(x);",
       .finish = logarithm ? "const auto shift = formula::log(row.total());" : "const auto scale = 1 / row.total();",
       .after = logarithm ? "y = x - row.largest - shift;" : "y = formula::exp(x - row.largest) * scale;"});
}

Kernel prepare_softmax_backward(Gpu& gpu, KernelRequest& request) {
  const TensorSpec& y = request.inputs[1];
  request.outputs[0].lay_out(y.axis_order());
  Loop loop(request.op.name, y.shape, y.axis_order());
  loop.read("grad", input(0), request.inputs[0]);
  loop.read("y", input(1), y);
  loop.write("dx", output(0), request.outputs[0]);
  const bool logarithm = &request.op == &prim::log_softmax_backward;
  return loop.reduce(gpu, {.axes = only_axis(request.attrs.as<AxisAttrs>().axis),
                           .totals = {{"row", message("Sum<{}>", wide_name(y.dtype))}},
                           .step = logarithm ? "row.add(grad);" : "row.add(grad * y);",
                           .after = logarithm ? "dx = row.value == 0 ? grad : grad - formula::exp(y) * row.value;"
                                              : "dx = y * (grad - row.value);"});
}

Kernel prepare_cross_entropy(Gpu& gpu, KernelRequest& request) {
  const bool backward = &request.op == &prim::cross_entropy_backward;
  const size_t logits = backward ? 1 : 0;
  const TensorSpec& x = request.inputs[logits];
  if (x.size() == 0) return {};
  const AxisSet classes = only_axis(1);
  const auto column = [&](const TensorSpec& spec) { return with_reduced_axes(spec, x.shape, classes); };
  Loop loop(request.op.name, x.shape, x.axis_order());
  loop.include("indexing.cuh");
  loop.read("x", input(logits), x);
  loop.read("label", input(logits + 1), column(request.inputs[logits + 1]));
  loop.coordinate("number", 1);
  const std::array words{loop.number(x.shape[1]), loop.alarm(gpu)};
  Loop::Reduction reduction{
      .axes = classes,
      .totals = {{"row", message("Exponentials<{}>", wide_name(x.dtype))}},
      .step = "row.add(x);",
      .finish =
          message("const bool known = resolve_index(label, 1, {}, {}, FaultKind::label) >= 0;\n", words[0], words[1])};
  if (backward) {
    request.outputs[0].lay_out(x.axis_order());
    loop.read("grad", input(0), column(request.inputs[0]));
    loop.write("dx", output(0), request.outputs[0]);
    reduction.finish += "const auto scale = 1 / row.total();";
    reduction.after =
        "dx = known && grad != 0 ? grad * (formula::exp(x - row.largest) * scale - (number == label)) : 0;";
  } else {
    loop.write("loss", output(0), column(request.outputs[0]));
    reduction.totals.emplace_back("picked", message("Sum<{}>", wide_name(x.dtype)));
    reduction.step += " if (number == label) picked.add(x);";
    reduction.finish += "loss = known ? row.largest - picked.value + formula::log(row.total()) : 0;";
  }
  return loop.reduce(gpu, reduction);
}

}  // namespace

extern constinit const KernelTable softmax_kernels = {
    {&prim::softmax, prepare_softmax},
    {&prim::log_softmax, prepare_softmax},
    {&prim::softmax_backward, prepare_softmax_backward},
    {&prim::log_softmax_backward, prepare_softmax_backward},
    {&prim::cross_entropy, prepare_cross_entropy},
    {&prim::cross_entropy_backward, prepare_cross_entropy},
};

}  // namespace reel::cuda
