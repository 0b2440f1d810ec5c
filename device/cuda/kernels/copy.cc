// Copies between layouts and dtypes, and the ops that only copy.

#include <algorithm>

#include "reel/core/write_guard.h"
#include "reel/device/cuda/jit/loop.h"
#include "reel/device/cuda/kernels.h"
#include "reel/device/layout.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cuda {
namespace {

Kernel prepare_contiguous(Gpu& gpu, KernelRequest& request) {
  return copy_kernel(gpu, request.inputs[0], request.outputs[0]);
}

Kernel prepare_astype(Gpu& gpu, KernelRequest& request) {
  request.outputs[0].lay_out(request.inputs[0].axis_order());
  return prepare_contiguous(gpu, request);
}

Kernel prepare_concat(Gpu& gpu, KernelRequest& request) {
  const int64_t axis = request.attrs.as<AxisAttrs>().axis;
  TensorSpec& joined = request.outputs[0];
  lay_out_joined(joined, request.inputs);
  std::vector<Kernel> copies;
  int64_t start = 0;
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const TensorSpec& part = request.inputs[i];
    if (part.size() == 0) continue;
    copies.push_back(
        copy_kernel(gpu, part, {part.shape, joined.strides, joined.dtype}, i, start * joined.strides[axis]));
    start += part.shape[axis];
  }
  return one_after_another(std::move(copies));
}

Kernel prepare_slice_backward(Gpu& gpu, KernelRequest& request) {
  const auto attrs = request.attrs.as<SliceAttrs>();
  const TensorSpec& part = request.inputs[0];
  TensorSpec& whole = request.outputs[0];
  whole.lay_out(part.axis_order());
  if (part.size() == 0) return zeros_kernel(gpu, whole);
  TensorSpec region{part.shape, whole.strides, whole.dtype};
  region.strides[attrs.axis] *= attrs.step;
  return one_after_another(
      {zeros_kernel(gpu, whole), copy_kernel(gpu, part, region, 0, attrs.start * whole.strides[attrs.axis])});
}

}  // namespace

Kernel copy_kernel(Gpu& gpu, const TensorSpec& from, const TensorSpec& to, size_t input, int64_t offset) {
  return copy_kernel(gpu, from, cuda::input(input), to, output(0, offset * static_cast<int64_t>(itemsize(to.dtype))));
}

Kernel copy_kernel(Gpu& gpu, const TensorSpec& from, Place source, const TensorSpec& to, Place destination) {
  if (from.dtype == to.dtype && from.same_layout(to) && to.is_dense()) {
    prepare_to_replace(gpu);
    auto run = [=, &gpu, bytes = to.bytes()](const Buffers& buffers) {
      auto* const target = const_cast<std::byte*>(destination.in(buffers));
      if (WriteGuard::Scope::guards(target))
        return replace_unless_failed(gpu, target, source.in(buffers), target, bytes);
      REEL_DRIVER(cuMemcpyDtoDAsync, address_of(target), address_of(source.in(buffers)), bytes, gpu.stream());
    };
    return {.run = run, .implementation = "memcpy"};
  }
  const bool converts = from.dtype != to.dtype;
  Loop loop(converts ? "convert" : "copy", to.shape, to.axis_order());
  loop.read("x", source, converts ? from : as_words(from));
  loop.write("y", destination, converts ? to : as_words(to));
  return loop.map(gpu, converts ? "y = rounded<" + type_name(to.dtype) + ">(x);" : "y = x;");
}

Kernel zeros_kernel(Gpu& gpu, const TensorSpec& output) {
  auto run = [&gpu, bytes = output.bytes()](const Buffers& buffers) {
    REEL_DRIVER(cuMemsetD8Async, address_of(buffers.outputs[0]), 0, bytes, gpu.stream());
  };
  return {.run = run, .implementation = "memset"};
}

Kernel one_after_another(std::vector<Kernel> kernels) {
  if (kernels.size() == 1) return std::move(kernels[0]);
  Kernel all{.implementation = kernels.back().implementation};
  for (const Kernel& kernel : kernels) {
    all.scratch_bytes = std::max(all.scratch_bytes, kernel.scratch_bytes);
    all.runs_alone = all.runs_alone || kernel.runs_alone;
    all.footprint += kernel.footprint + sizeof(Kernel) + sizeof(Loop);
  }
  all.run = [kernels = std::move(kernels)](const Buffers& buffers) {
    for (const Kernel& kernel : kernels) kernel.run(buffers);
  };
  return all;
}

extern constinit const KernelTable copy_kernels = {
    {&prim::astype, prepare_astype},
    {&prim::contiguous, prepare_contiguous},
    {&prim::concat, prepare_concat},
    {&prim::slice_backward, prepare_slice_backward},
};

}  // namespace reel::cuda
