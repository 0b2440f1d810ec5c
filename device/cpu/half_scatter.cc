// scatter_add and scatter_max on a small part of an f16 or bf16 tensor. They combine in f32 and round once, as on a
// whole tensor. Only the indexed elements are converted, so an update in place takes no longer for a larger tensor.

#include <array>

#include "reel/device/cpu/backend.h"
#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/simd/element_types.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

Kernel prepare_half_scatter(KernelRequest& request) {
  const TensorSpec &x = request.inputs[0], &indices = request.inputs[1], &output = request.outputs[0];
  if (indices.size() > x.size() / 8) return {};
  const auto dense = [](const TensorSpec& like, DType dtype) {
    return TensorSpec::row_major("scatter", like.shape, dtype);
  };
  const TensorSpec few = dense(indices, x.dtype), wide_few = dense(indices, DType::f32), wide = dense(x, DType::f32);
  request.inputs[2] = wide_few;
  // None of these kernels requests other layouts, or scratch memory.
  const auto step = [&](const Op& op, Specs inputs, const TensorSpec& result) {
    KernelRequest part{op, request.attrs, std::move(inputs), {result}};
    return backend().prepare(part).run;
  };
  Kernel kernel{.implementation = "loop"};
  const std::array places{reserve_scratch(kernel.scratch_bytes, few.bytes()),
                          reserve_scratch(kernel.scratch_bytes, wide_few.bytes()),
                          reserve_scratch(kernel.scratch_bytes, wide.bytes())};
  kernel.run = [places, read = step(prim::gather, {x, indices}, few), widen = copy_kernel(few, wide_few).run,
                spread = step(prim::scatter, {wide, indices, wide_few}, wide),
                combine = step(request.op, {wide, indices, wide_few}, wide),
                collect = step(prim::gather, {wide, indices}, wide_few), round = copy_kernel(wide_few, few).run,
                write = step(prim::scatter, {x, indices, few}, output)](const Buffers& buffers) {
    const auto run = [](const auto& kernel_step, std::initializer_list<const void*> inputs, void* result) {
      kernel_step({inputs.begin(), &result, nullptr});
    };
    const void *given = buffers.inputs[0], *positions = buffers.inputs[1];
    void *elements = advance(buffers.scratch, 1, places[0]), *wide_elements = advance(buffers.scratch, 1, places[1]);
    void* totals = advance(buffers.scratch, 1, places[2]);  // Only its indexed elements are ever touched.
    run(read, {given, positions}, elements);
    run(widen, {elements}, wide_elements);
    run(spread, {totals, positions, wide_elements}, totals);
    run(combine, {totals, positions, buffers.inputs[2]}, totals);
    run(collect, {totals, positions}, wide_elements);
    run(round, {wide_elements}, elements);
    run(write, {given, positions, elements}, buffers.outputs[0]);
  };
  return kernel;
}

}  // namespace

extern constinit const KernelTable half_scatter_kernels = {
    {&prim::scatter_add, prepare_half_scatter, Takes::halves},
    {&prim::scatter_max, prepare_half_scatter, Takes::halves},
};

}  // namespace reel::cpu
