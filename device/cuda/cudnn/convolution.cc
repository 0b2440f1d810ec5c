// Convolution and its backward ops. cuDNN convolves, and generated kernels do the rest.
#include "reel/device/cuda/cudnn/convolution.h"

#include "reel/core/fail.h"
#include "reel/device/cuda/cudnn/graph_kernel.h"
#include "reel/device/cuda/jit/loop.h"
#include "reel/device/cuda/kernels.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cuda {
namespace cudnn {
namespace {

Unknown unknown_of(const Op& op) {
  if (&op == &prim::conv2d || &op == &fused::conv2d_add) return Unknown::y;
  return &op == &prim::conv2d_backward_input ? Unknown::x : Unknown::weight;
}

TensorSpec channels_last(TensorSpec spec) {
  lay_out_channels_last(spec);
  return spec;
}

// Views a vector with one element for each channel so that it broadcasts to images.
TensorSpec per_channel(const TensorSpec& spec) {
  return {{1, spec.shape[0], 1, 1}, {0, spec.strides[0], 0, 0}, spec.dtype};
}

// Adds the bias and the addend to the output, rounding after each as the separate ops do.
Kernel additions(Gpu& gpu, const KernelRequest& request) {
  const TensorSpec& y = request.outputs[0];
  Loop loop(request.op.name, y.shape, y.axis_order());
  loop.read("convolved", output(0), y);
  loop.write("y", output(0), y);
  std::string sum = "convolved";
  for (size_t i = 2; i < request.inputs.size(); ++i) {
    const TensorSpec& term = request.inputs[i];
    loop.read(message("term{}", i), input(i), term.ndim() == 1 ? per_channel(term) : term);
    sum = message("rounded<{}>({} + term{})", type_name(y.dtype), sum, i);
  }
  return loop.map(gpu, "y = " + sum + ";");
}

Kernel bias_gradient(Gpu& gpu, const KernelRequest& request) {
  const TensorSpec& grad = request.inputs[0];
  Loop loop("sum", grad.shape, grad.axis_order());
  loop.read("x", input(0), grad);
  loop.write("y", output(1), per_channel(request.outputs[1]));
  return loop.reduce(
      gpu, {{0b1101}, {{"total", message("Sum<{}>", wide_name(grad.dtype))}}, "total.add(x);", "y = total.value;"});
}

Kernel prepare(Gpu& gpu, KernelRequest& request) {
  std::vector<Kernel> steps{graph_kernel(gpu, convolution_graph(request), Choice::by_timing)};
  if (!steps[0].run) return {};
  const std::string implementation = steps[0].implementation;
  if (request.inputs.size() > 2) steps.push_back(additions(gpu, request));
  if (unknown_of(request.op) == Unknown::weight) {
    // The gradient gets the weight's layout, so that an optimizer walks through both in the same order.
    steps.push_back(copy_kernel(gpu, channels_last(request.outputs[0]), scratch(0), request.outputs[0], output(0)));
  }
  if (request.outputs.size() == 2) steps.push_back(bias_gradient(gpu, request));
  steps.back().implementation = implementation;
  return one_after_another(std::move(steps));
}

Kernel prepare_convolution(Gpu& gpu, KernelRequest& request) {
  const bool is_empty = request.inputs[0].size() == 0 || request.inputs[1].size() == 0;
  if (is_empty || !is_floating(request.outputs[0].dtype)) return {};
  return unless_refused(gpu, request, prepare);
}

}  // namespace

Graph convolution_graph(KernelRequest& request) {
  Graph graph;
  const auto operand = [&](Place place, TensorSpec& spec) {
    lay_out_channels_last(spec);
    return graph.operand(place, spec);
  };
  const Unknown unknown = unknown_of(request.op);
  TensorSpec& result = request.outputs[0];
  const Value first = operand(input(0), request.inputs[0]), second = operand(input(1), request.inputs[1]);
  const Value third = unknown == Unknown::weight ? graph.operand(graph.reserve(result), channels_last(result))
                                                 : operand(output(0), result);
  const Window window = request.attrs.as<ConvAttrs>().window;
  switch (unknown) {
    case Unknown::y: graph.convolution(window, unknown, first, second, third); break;
    case Unknown::x: graph.convolution(window, unknown, third, second, first); break;
    case Unknown::weight: graph.convolution(window, unknown, second, third, first); break;
  }
  return graph;
}

}  // namespace cudnn

extern constinit const KernelTable convolution_kernels = {
    {&prim::conv2d, cudnn::prepare_convolution},
    {&prim::conv2d_backward_input, cudnn::prepare_convolution},
    {&prim::conv2d_backward_weight, cudnn::prepare_convolution},
    {&fused::conv2d_add, cudnn::prepare_convolution},
    {&fused::conv2d_backward_parameters, cudnn::prepare_convolution},
};

}  // namespace reel::cuda
