// LSTM and GRU layers. Each step is a product on cuBLASLt, and one generated kernel for the gates. cuDNN's RNN calls
// need the sequences' lengths on the host, where a CUDA graph would freeze them.

#include "reel/core/fail.h"
#include "reel/device/cuda/cublas/product.h"
#include "reel/device/cuda/host/fallbacks.h"
#include "reel/device/cuda/jit/loop.h"
#include "reel/device/cuda/kernels.h"
#include "reel/device/cuda/runtime/workspace.h"
#include "reel/device/rnn_steps.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cuda {
namespace {

using namespace cublas;

// The source lines of a cell. In a variable's name, the digit numbers a part of a row. p and r are the gates' projected
// and recurrent terms, and s is the previous state. g is the next state's own gradient, and l is what later steps add
// to g. The results are the next state n, or the gradients dp, dr and ds.
struct CellLines {
  std::string_view gates, state, gradients;
};

constexpr CellLines lstm{.gates = R"(
    const auto input = formula::sigmoid(p0 + r0), forget = formula::sigmoid(p1 + r1);
    const auto candidate = formula::tanh(p2 + r2), output = formula::sigmoid(p3 + r3);
    const auto cell = forget * s1 + input * candidate, squashed = formula::tanh(cell);)",
                         .state = R"(
    n0 = running ? output * squashed : s0;
    n1 = running ? cell : s1;)",
                         .gradients = R"(
    const auto of_hidden = g0 + l0, of_cell = g1 + l1 + of_hidden * output * (1 - squashed * squashed);
    dp0 = dr0 = running ? of_cell * candidate * input * (1 - input) : 0;
    dp1 = dr1 = running ? of_cell * s1 * forget * (1 - forget) : 0;
    dp2 = dr2 = running ? of_cell * input * (1 - candidate * candidate) : 0;
    dp3 = dr3 = running ? of_hidden * squashed * output * (1 - output) : 0;
    ds0 = running ? 0 : of_hidden;
    ds1 = running ? of_cell * forget : g1 + l1;)"};

constexpr CellLines gru{.gates = R"(
    const auto reset = formula::sigmoid(p0 + r0), update = formula::sigmoid(p1 + r1);
    const auto candidate = formula::tanh(p2 + reset * r2);)",
                        .state = R"(
    n0 = running ? candidate + update * (s0 - candidate) : s0;)",
                        .gradients = R"(
    const auto of_hidden = g0 + l0, of_candidate = of_hidden * (1 - update) * (1 - candidate * candidate);
    dp0 = dr0 = running ? of_candidate * r2 * reset * (1 - reset) : 0;
    dp1 = dr1 = running ? of_hidden * (s0 - candidate) * update * (1 - update) : 0;
    dp2 = running ? of_candidate : 0;
    dr2 = running ? of_candidate * reset : 0;
    ds0 = running ? of_hidden * update : of_hidden;)"};

Kernel prepare_cell(Gpu& gpu, const RnnSteps& rnn, std::string_view name) {
  const Shape shape{rnn.batch, rnn.hidden};
  const int64_t gates = rnn.attrs.gates(), parts = rnn.attrs.parts();
  Loop loop(name, shape, {0, 1});
  const auto declare = [&](auto use, std::string_view letters, Place place, int64_t count) {
    for (int64_t part = 0; part < count; ++part) {
      (loop.*use)(message("{}{}", letters, part), place, {shape, {count * rnn.hidden, 1}, rnn.dtype});
      place.offset += rnn.hidden * static_cast<int64_t>(itemsize(rnn.dtype));
    }
  };
  declare(&Loop::read, "p", input(0), gates);
  declare(&Loop::read, "r", input(1), gates);
  declare(&Loop::read, "s", input(2), parts);
  loop.read("running", input(3), {{rnn.batch, 1}, {1, 1}, DType::boolean});
  if (rnn.backward) {
    declare(&Loop::read, "g", input(4), parts);
    declare(&Loop::read, "l", output(2), parts);
    declare(&Loop::write, "dp", output(0), gates);
    declare(&Loop::write, "dr", output(1), gates);
    declare(&Loop::write, "ds", output(2), parts);
  } else {
    declare(&Loop::write, "n", output(0), parts);
  }
  const CellLines& lines = rnn.attrs.is_lstm ? lstm : gru;
  return loop.map(gpu, message("{}{}", lines.gates, rnn.backward ? lines.gradients : lines.state));
}

Problem describe_product(const RnnSteps& rnn) {
  const Matrices hidden{rnn.batch, rnn.hidden, false, rnn.state_width, 0};
  const Matrices gates{rnn.batch, rnn.gates_width, false, rnn.gates_width, 0};
  if (rnn.backward) {
    return {rnn.dtype, 1, gates, {rnn.gates_width, rnn.hidden, false, rnn.hidden, 0}, hidden, Problem::Addend::full};
  }
  return {rnn.dtype, 1, hidden, {rnn.hidden, rnn.gates_width, true, rnn.hidden, 0}, gates, Problem::Addend::bias};
}

Kernel prepare_rnn(Gpu& gpu, KernelRequest& request) {
  KernelRequest wanted = request;
  for (Specs* specs : {&wanted.inputs, &wanted.outputs}) {  // A state that is rounded at each step drifts.
    for (TensorSpec& spec : *specs) spec.dtype = compute_dtype(spec.dtype);
  }
  RnnSteps rnn(wanted);
  if (std::max(rnn.batch, rnn.gates_width) > INT32_MAX) return {};
  Product product(gpu, describe_product(rnn));
  if (!product.is_supported()) {
    note_fallback(Fallback::rejected_product, format_as(request));
    return {};
  }
  request.inputs = wanted.inputs;
  request.outputs = wanted.outputs;

  const Workspace workspace(rnn.product.scratch_bytes, product.workspace_bytes());
  rnn.product.implementation = "cuBLASLt";
  rnn.product.run = [product, workspace, backward = rnn.backward](const Buffers& buffers) mutable {
    product.run(buffers.inputs[0], buffers.inputs[1], backward ? buffers.outputs[0] : buffers.inputs[2],
                buffers.outputs[0], workspace.in(buffers.scratch));
  };
  rnn.cell = prepare_cell(gpu, rnn, request.op.name);
  if (rnn.backward) rnn.start = zeros_kernel(gpu, request.outputs[2]);
  return std::move(rnn).unrolled();
}

}  // namespace

extern constinit const KernelTable rnn_kernels = {
    {&prim::rnn, prepare_rnn},
    {&prim::rnn_backward, prepare_rnn},
};

}  // namespace reel::cuda
