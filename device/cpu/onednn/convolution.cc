// Convolution and its backward ops. The images are channels-last, which oneDNN reads in place. Only the weights are
// reordered, and they are small compared with the images.

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/onednn/program.h"
#include "reel/device/cpu/onednn/runtime.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

using namespace onednn;

constexpr auto direct = dnnl::algorithm::convolution_direct;

// One convolution as oneDNN describes it, whichever of its three tensors is to be computed.
struct Convolution {
  Convolution(const Attrs& attrs, TensorSpec& x_spec, TensorSpec& weight_spec, TensorSpec& y_spec)
      : x(channels_last(x_spec)), y(channels_last(y_spec)) {
    const auto [window, groups] = attrs.as<ConvAttrs>();
    strides = dims_of(window.stride);
    padding = dims_of(window.padding);
    gaps = {window.dilation.height - 1, window.dilation.width - 1};

    weight_spec.lay_out_row_major();
    Dims dims = dims_of(weight_spec.shape);
    if (groups > 1) {
      dims[0] /= groups;
      dims.insert(dims.begin(), groups);
    }
    stored_weight = Desc(dims, x.get_data_type(), groups > 1 ? Tag::goihw : Tag::oihw);
    any_weight = Desc(dims, x.get_data_type(), Tag::any);
  }

  dnnl::convolution_forward::primitive_desc forward(const Desc& bias = {},
                                                    const dnnl::primitive_attr& attr = attributes()) const {
    return {
        engine(), dnnl::prop_kind::forward_training, direct, x, any_weight, bias, y, strides, gaps, padding, padding,
        attr};
  }

  Desc bias_if(bool present) const { return present ? Desc({y.get_dims()[1]}, y.get_data_type(), Tag::a) : Desc(); }

  // Returns where the weight, which is input 1, is found in the layout that the primitive wants. Adds a reorder if
  // necessary.
  Place weight_as(const Desc& wanted, Program& program) const {
    if (wanted == stored_weight) return input(1);
    const Place packed = program.temporary(wanted);
    program.reorder(stored_weight, input(1), wanted, packed);
    return packed;
  }

  Desc x, y, stored_weight, any_weight;
  Dims strides, padding, gaps;
};

void add_forward(Program& program, KernelRequest& request) {
  const Convolution c(request.attrs, request.inputs[0], request.inputs[1], request.outputs[0]);
  const bool has_addend = &request.op == &fused::conv2d_add;
  const bool has_bias = request.inputs.size() == (has_addend ? 4 : 3);
  if (has_bias) request.inputs[2].lay_out_row_major();
  const auto description = c.forward(
      c.bias_if(has_bias), has_addend ? attributes_adding(channels_last(request.inputs.back())) : attributes());
  std::vector<Argument> arguments{{DNNL_ARG_SRC, input(0)},
                                  {DNNL_ARG_WEIGHTS, c.weight_as(description.weights_desc(), program)},
                                  {DNNL_ARG_DST, output(0)}};
  if (has_bias) arguments.push_back({DNNL_ARG_BIAS, input(2)});
  if (has_addend) arguments.push_back({addend_role, input(request.inputs.size() - 1)});
  program.add(description, std::move(arguments));
}

void add_backward_input(Program& program, KernelRequest& request) {
  const Convolution c(request.attrs, request.outputs[0], request.inputs[1], request.inputs[0]);
  const dnnl::convolution_backward_data::primitive_desc description(
      engine(), direct, c.x, c.any_weight, c.y, c.strides, c.gaps, c.padding, c.padding, c.forward(), attributes());
  const Place weight = c.weight_as(description.weights_desc(), program);
  program.add(description, {{DNNL_ARG_DIFF_DST, input(0)}, {DNNL_ARG_WEIGHTS, weight}, {DNNL_ARG_DIFF_SRC, output(0)}});
}

void add_backward_weight(Program& program, KernelRequest& request) {
  const Convolution c(request.attrs, request.inputs[1], request.outputs[0], request.inputs[0]);
  const dnnl::convolution_backward_weights::primitive_desc description(
      engine(), direct, c.x, c.any_weight, c.y, c.strides, c.gaps, c.padding, c.padding, c.forward(), attributes());
  const Desc written = description.diff_weights_desc();
  const Place packed = program.temporary(written);
  program.add(description, {{DNNL_ARG_DIFF_DST, input(0)}, {DNNL_ARG_SRC, input(1)}, {DNNL_ARG_DIFF_WEIGHTS, packed}});
  program.reorder(written, packed, c.stored_weight, output(0));
}

bool only_samples(const Window& window) {
  const auto& [image, kernel, stride, padding, dilation] = window;
  return kernel.height * kernel.width == 1 && padding.height + padding.width == 0 && stride.height * stride.width > 1;
}

Kernel prepare_convolution(KernelRequest& request);

// The weight gradient of a strided 1x1 convolution equals that of an unstrided one over the pixels that it reads.
// oneDNN would gather those pixels itself, but it overruns its memory if there are fewer channels than a vector holds.
Kernel prepare_on_sampled_pixels(KernelRequest& request) {
  auto attrs = request.attrs.as<ConvAttrs>();
  lay_out_channels_last(request.inputs[1]);
  TensorSpec sampled = request.inputs[1];
  for (const int64_t axis : {2, 3}) sampled.shape[axis] = request.inputs[0].shape[axis];
  sampled.strides[2] *= attrs.window.stride.height;
  sampled.strides[3] *= attrs.window.stride.width;
  attrs.window.stride = 1;

  const Attrs plain_attrs = attrs;
  KernelRequest plain{request.op, plain_attrs, {request.inputs[0], sampled}, request.outputs};
  Kernel kernel = prepare_convolution(plain);
  request.inputs[0] = plain.inputs[0];
  request.outputs = plain.outputs;
  kernel.run = [gather = prepare_copy(sampled, plain.inputs[1]).run, convolve = std::move(kernel.run),
                offset = reserve_scratch(kernel.scratch_bytes, plain.inputs[1].bytes())](const Buffers& buffers) {
    void* pixels = static_cast<std::byte*>(buffers.scratch) + offset;
    gather({buffers.inputs + 1, &pixels, nullptr});
    convolve({std::array<const void*, 2>{buffers.inputs[0], pixels}.data(), buffers.outputs, buffers.scratch});
  };
  return kernel;
}

Kernel prepare_convolution(KernelRequest& request) {
  Program program;
  if (&request.op == &prim::conv2d || &request.op == &fused::conv2d_add) {
    add_forward(program, request);
  } else if (&request.op == &prim::conv2d_backward_input) {
    add_backward_input(program, request);
  } else if (only_samples(request.attrs.as<ConvAttrs>().window)) {
    return prepare_on_sampled_pixels(request);
  } else {
    add_backward_weight(program, request);
  }
  return std::move(program).finish();
}

// Only whole vectors of channels gain from the processor's instructions for f16 and bf16.
Kernel prepare_if_native(KernelRequest& request) {
  const auto has_whole_vectors = [](const TensorSpec& spec) { return spec.shape[1] % 16 == 0; };
  const bool pays = request.attrs.as<ConvAttrs>().groups == 1 && has_whole_vectors(request.inputs[0]) &&
                    has_whole_vectors(request.outputs[0]);
  return pays && multiplies_natively(request.outputs[0].dtype) ? guarded<prepare_convolution>(request) : Kernel{};
}

}  // namespace

extern constinit const KernelTable onednn_half_convolution_kernels = {
    {&prim::conv2d, prepare_if_native, Takes::halves},
    {&prim::conv2d_backward_input, prepare_if_native, Takes::halves},
    {&prim::conv2d_backward_weight, prepare_if_native, Takes::halves},
};

extern constinit const KernelTable onednn_convolution_kernels = {
    {&prim::conv2d, guarded<prepare_convolution>, Takes::f32},
    {&prim::conv2d_backward_input, guarded<prepare_convolution>, Takes::f32},
    {&prim::conv2d_backward_weight, guarded<prepare_convolution>, Takes::f32},
    {&fused::conv2d_add, guarded<prepare_convolution>, Takes::f32},
};

}  // namespace reel::cpu
