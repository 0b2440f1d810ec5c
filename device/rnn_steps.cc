#include "reel/device/rnn_steps.h"

#include <algorithm>

#include "reel/ops/internal/primitives.h"

namespace reel {
namespace {

// A tensor whose first axis is time.
struct Series {
  void* operator[](int64_t step) const { return static_cast<std::byte*>(const_cast<void*>(data)) + step * step_bytes; }

  const void* data;
  int64_t step_bytes;
};

Series series(const RnnSteps& rnn, const void* data, int64_t width) {
  return {data, rnn.batch * width * static_cast<int64_t>(itemsize(rnn.dtype))};
}

void run(const Kernel& kernel, std::initializer_list<const void*> inputs, std::initializer_list<void*> outputs,
         const Buffers& whole) {
  kernel.run({inputs.begin(), outputs.begin(), whole.scratch});
}

void run_forward(const RnnSteps& rnn, const Buffers& buffers) {
  const void *weight = buffers.inputs[1], *bias = buffers.inputs[2], *initial = buffers.inputs[3];
  const Series projected = series(rnn, buffers.inputs[0], rnn.gates_width), active{buffers.inputs[4], rnn.batch};
  const Series states = series(rnn, buffers.outputs[0], rnn.state_width);
  const Series recurrent = series(rnn, buffers.outputs[1], rnn.gates_width);
  if (rnn.start.run) run(rnn.start, {weight}, {}, buffers);
  for (int64_t t = 0; t < rnn.steps; ++t) {
    const void* state = t == 0 ? initial : states[t - 1];
    run(rnn.product, {state, weight, bias}, {recurrent[t]}, buffers);
    run(rnn.cell, {projected[t], recurrent[t], state, active[t]}, {states[t]}, buffers);
  }
}

void run_backward(const RnnSteps& rnn, const Buffers& buffers) {
  const void *weight = buffers.inputs[2], *initial = buffers.inputs[4];
  const Series grad = series(rnn, buffers.inputs[0], rnn.state_width), active{buffers.inputs[5], rnn.batch};
  const Series projected = series(rnn, buffers.inputs[1], rnn.gates_width);
  const Series states = series(rnn, buffers.inputs[6], rnn.state_width);
  const Series recurrent = series(rnn, buffers.inputs[7], rnn.gates_width);
  const Series of_projected = series(rnn, buffers.outputs[0], rnn.gates_width);
  const Series of_recurrent = series(rnn, buffers.outputs[1], rnn.gates_width);
  void* of_state = buffers.outputs[2];
  run(rnn.start, {weight}, {of_state}, buffers);
  for (int64_t t = rnn.steps - 1; t >= 0; --t) {
    run(rnn.cell, {projected[t], recurrent[t], t == 0 ? initial : states[t - 1], active[t], grad[t]},
        {of_projected[t], of_recurrent[t], of_state}, buffers);
    run(rnn.product, {of_recurrent[t], weight}, {of_state}, buffers);
  }
}

}  // namespace

RnnSteps::RnnSteps(KernelRequest& request)
    : attrs(request.attrs.as<RnnAttrs>()),
      backward(&request.op == &prim::rnn_backward),
      dtype(request.inputs[0].dtype),
      steps(request.outputs[1].shape[0]),
      batch(request.outputs[1].shape[1]),
      hidden(request.outputs[1].shape[2] / attrs.gates()),
      gates_width(attrs.gates() * hidden),
      state_width(attrs.parts() * hidden) {
  for (TensorSpec& input : request.inputs) input.lay_out_row_major();
}

Kernel RnnSteps::unrolled() && {
  Kernel whole{.scratch_bytes = std::max({start.scratch_bytes, product.scratch_bytes, cell.scratch_bytes}),
               .footprint = start.footprint + product.footprint + cell.footprint,
               .implementation = product.implementation + ", and a fused cell"};
  whole.run = [rnn = std::move(*this)](const Buffers& buffers) {
    (rnn.backward ? run_backward : run_forward)(rnn, buffers);
  };
  return whole;
}

}  // namespace reel
