// f32 LSTM and GRU layers: for each step a matrix product with the packed weight, and one pass over the gates.
// oneDNN's own RNN primitives take no sequence lengths, and their backward pass may destroy what a second one needs.

#include <algorithm>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/onednn/program.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/rnn_cells.h"
#include "reel/device/rnn_steps.h"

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
    packing.reorder(given, input(0), packed, packing.temporary(packed));  // Each program's first, so the same place.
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

class Cells {
 public:
  explicit Cells(const RnnSteps& rnn)
      : cell_(rnn_cell(rnn.attrs.is_lstm != 0)),
        backward_(rnn.backward),
        batch_(rnn.batch),
        hidden_(rnn.hidden),
        gates_width_(rnn.gates_width),
        state_width_(rnn.state_width) {}

  void operator()(const Buffers& buffers) const {
    parallel_for(batch_, grain_for(8 * gates_width_), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) backward_ ? step_back(buffers, row) : step(buffers, row);
    });
  }

 private:
  template <class T, class Address>
  CellValues<T> values_at(const Address* addresses, int64_t row) const {
    const auto at = [&](size_t i, int64_t width) { return static_cast<T*>(addresses[i]) + row * width; };
    return {at(0, gates_width_), at(1, gates_width_), at(2, state_width_)};
  }

  void step(const Buffers& buffers, int64_t row) const {
    const auto values = values_at<const float>(buffers.inputs, row);
    float* next_state = buffers.output<float>(0) + row * state_width_;
    if (buffers.input<bool>(3)[row]) return cell_.step(hidden_, values, next_state);
    std::copy_n(values.state, state_width_, next_state);
  }

  void step_back(const Buffers& buffers, int64_t row) const {
    const float* grad = buffers.input<float>(4) + row * state_width_;
    const auto gradients = values_at<float>(buffers.outputs, row);
    if (buffers.input<bool>(3)[row]) {
      return cell_.step_back(hidden_, values_at<const float>(buffers.inputs, row), grad, gradients);
    }
    for (float* terms : {gradients.projected, gradients.recurrent}) std::fill_n(terms, gates_width_, 0.0F);
    for (int64_t i = 0; i < state_width_; ++i) gradients.state[i] += grad[i];
  }

  RnnCell cell_;
  bool backward_;
  int64_t batch_, hidden_, gates_width_, state_width_;
};

}  // namespace

Kernel prepare_rnn(KernelRequest& request) {
  RnnSteps rnn(request);
  prepare_product(rnn);
  rnn.cell.run = Cells(rnn);
  return std::move(rnn).unrolled();
}

}  // namespace reel::cpu
