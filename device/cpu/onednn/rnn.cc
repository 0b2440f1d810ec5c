// f32 LSTM and GRU layers. Each step is a matrix product with the packed weight, and one pass over the gates. oneDNN's
// own RNN primitives take no sequence lengths, and their backward pass may destroy what a second backward pass needs.

#include <algorithm>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/onednn/program.h"
#include "reel/device/cpu/onednn/runtime.h"
#include "reel/device/rnn_steps.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

using namespace onednn;

Desc matrix(int64_t rows, int64_t columns, const Dims& strides) {
  return {{rows, columns}, dnnl::memory::data_type::f32, strides};
}

dnnl::matmul::primitive_desc describe_product(const RnnSteps& rnn, const Desc& weight) {
  const Desc hidden = matrix(rnn.batch, rnn.hidden, {rnn.state_width, 1});
  const Desc gates = f32_desc({rnn.batch, rnn.gates_width}, Tag::ab);
  if (!rnn.backward) return {engine(), hidden, weight, f32_desc({1, rnn.gates_width}, Tag::ab), gates, attributes()};
  dnnl::post_ops adding;
  adding.append_sum();
  dnnl::primitive_attr attr = attributes();
  attr.set_post_ops(adding);
  return {engine(), gates, weight, hidden, attr};
}

void prepare_product(RnnSteps& rnn) {
  const Desc given = rnn.backward ? f32_desc({rnn.gates_width, rnn.hidden}, Tag::ab)
                                  : f32_desc({rnn.hidden, rnn.gates_width}, Tag::ba);
  const auto description = describe_product(rnn, rnn.steps > 1 ? f32_desc(given.get_dims(), Tag::any) : given);
  Program packing, product;
  Place weight = input(1);
  if (const Desc packed = description.weights_desc(); packed != given) {
    weight = product.temporary(packed);
    // This is the first temporary of both programs, so both find it in the same place.
    packing.reorder(given, input(0), packed, packing.temporary(packed));
  }
  std::vector<Argument> arguments{{DNNL_ARG_SRC, input(0)}, {DNNL_ARG_WEIGHTS, weight}, {DNNL_ARG_DST, output(0)}};
  if (!rnn.backward) arguments.push_back({DNNL_ARG_BIAS, input(2)});
  product.add(description, std::move(arguments));
  rnn.product = std::move(product).finish();
  rnn.start = std::move(packing).finish();
  if (!rnn.backward) return;
  rnn.start.run = [pack = std::move(rnn.start.run), count = rnn.batch * rnn.state_width](const Buffers& buffers) {
    pack(buffers);
    std::fill_n(buffers.output<float>(0), count, 0.0F);
  };
}

Kernel prepare_rnn(KernelRequest& request) {
  RnnSteps rnn(request);
  prepare_product(rnn);
  rnn.cell = rnn_cells(rnn, 0, rnn.batch);
  return std::move(rnn).unrolled();
}

}  // namespace

extern constinit const KernelTable onednn_rnn_kernels = {
    {&prim::rnn, guarded<prepare_rnn>, Takes::f32},
    {&prim::rnn_backward, guarded<prepare_rnn>, Takes::f32},
};

}  // namespace reel::cpu
