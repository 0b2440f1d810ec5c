// f32 pooling, on channels-last images.

#include <cmath>

#include "reel/device/cpu/backend.h"
#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/onednn/program.h"
#include "reel/device/cpu/onednn/runtime.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

using namespace onednn;

dnnl::pooling_forward::primitive_desc describe_forward(dnnl::prop_kind purpose, dnnl::algorithm algorithm,
                                                       const Window& w, const Desc& x, const Desc& y) {
  return {engine(),
          purpose,
          algorithm,
          x,
          y,
          dims_of(w.stride),
          dims_of(w.kernel),
          Dims{0, 0},
          dims_of(w.padding),
          dims_of(w.padding),
          attributes()};
}

Kernel prepare_forward(dnnl::algorithm algorithm, KernelRequest& request) {
  Program program;
  program.add(describe_forward(dnnl::prop_kind::forward_inference, algorithm, request.attrs.as<PoolAttrs>().window,
                               channels_last(request.inputs[0]), channels_last(request.outputs[0])),
              {{DNNL_ARG_SRC, input(0)}, {DNNL_ARG_DST, output(0)}});
  return std::move(program).finish();
}

Kernel prepare_avg_pool(KernelRequest& request) {
  const auto [w, count_include_pad] = request.attrs.as<PoolAttrs>();
  const auto algorithm =
      count_include_pad ? dnnl::algorithm::pooling_avg_include_padding : dnnl::algorithm::pooling_avg_exclude_padding;
  if (&request.op == &prim::avg_pool2d) return prepare_forward(algorithm, request);

  const Desc x = channels_last(request.outputs[0]);
  const Desc y = channels_last(request.inputs[0]);
  Program program;
  program.add(
      dnnl::pooling_backward::primitive_desc(
          engine(), algorithm, x, y, dims_of(w.stride), dims_of(w.kernel), Dims{0, 0}, dims_of(w.padding),
          dims_of(w.padding), describe_forward(dnnl::prop_kind::forward_training, algorithm, w, x, y), attributes()),
      {{DNNL_ARG_DIFF_DST, input(0)}, {DNNL_ARG_DIFF_SRC, output(0)}});
  return std::move(program).finish();
}

// oneDNN skips NaN, and turns -inf into the lowest float. An input that holds either has a sum that is not finite, and
// then goes to Reel's own kernel.
Kernel prepare_max_pool(KernelRequest& request) {
  Kernel kernel = prepare_forward(dnnl::algorithm::pooling_max, request);
  const Attrs all_axes = ReduceAttrs{{0b1111}, false};
  KernelRequest sum_request{prim::sum, all_axes, request.inputs, {TensorSpec{}}};
  Kernel sum = backend().prepare(sum_request);
  kernel.scratch_bytes = std::max(kernel.scratch_bytes, sum.scratch_bytes);
  kernel.run = [sum = std::move(sum.run), for_finite = std::move(kernel.run),
                for_any = prepare_simd_max_pool(request).run](const Buffers& buffers) {
    float total = 0;
    void* destination = &total;
    sum({buffers.inputs, &destination, buffers.scratch});
    (std::isfinite(total) ? for_finite : for_any)(buffers);
  };
  return kernel;
}

}  // namespace

extern constinit const KernelTable onednn_pooling_kernels = {
    {&prim::max_pool2d, guarded<prepare_max_pool>, Takes::f32},
    {&prim::avg_pool2d, guarded<prepare_avg_pool>, Takes::f32},
    {&prim::avg_pool2d_backward, guarded<prepare_avg_pool>, Takes::f32},
};

}  // namespace reel::cpu
