// f32 LSTM and GRU layers in which each thread takes some sequences through all their steps, and so waits for no other.

#include "reel/device/cpu/rnn.h"

#include <algorithm>
#include <vector>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/matmul_loop.h"
#include "reel/device/cpu/simd/rnn_cells.h"

namespace reel::cpu {
namespace {

class Cells {
 public:
  Cells(const RnnSteps& rnn, int64_t first, int64_t count)
      : cell_(rnn_cell(rnn.attrs.is_lstm != 0)),
        backward_(rnn.backward),
        first_(first),
        count_(count),
        hidden_(rnn.hidden),
        gates_width_(rnn.gates_width),
        state_width_(rnn.state_width) {}

  void operator()(const Buffers& buffers) const {
    parallel_for(count_, grain_for(8 * gates_width_), [&](int64_t begin, int64_t end) {
      for (int64_t row = first_ + begin; row < first_ + end; ++row)
        backward_ ? step_back(buffers, row) : step(buffers, row);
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
  int64_t first_, count_, hidden_, gates_width_, state_width_;
};

// The product of a step, for some rows. The packed weight is the scratch memory.
Kernel step_product(const RnnSteps& rnn, const MatmulLoop& loop, int64_t first, int64_t count) {
  const int64_t from = rnn.backward ? rnn.gates_width : rnn.state_width,
                to = rnn.backward ? rnn.state_width : rnn.gates_width;
  const Product sizes{count, rnn.backward ? rnn.hidden : rnn.gates_width, rnn.backward ? rnn.gates_width : rnn.hidden};
  return {.run = [=, backward = rnn.backward](const Buffers& buffers) {
    Product product = sizes;
    product.a = Matrix::over(buffers.inputs[0], from).from(first);
    product.b = Matrix::over(buffers.scratch, 0);
    product.c = Matrix::over(buffers.outputs[0], to).from(first);
    product.addend = backward ? product.c : Matrix::over(buffers.inputs[2], 0);
    loop.run_packed(product);
  }};
}

Kernel some_sequences(RnnSteps rnn, const MatmulLoop& loop, int64_t first, int64_t count) {
  rnn.start.run = [=, width = rnn.state_width, backward = rnn.backward](const Buffers& buffers) {
    if (backward) std::fill_n(buffers.output<float>(0) + first * width, count * width, 0.0F);
  };
  rnn.product = step_product(rnn, loop, first, count);
  rnn.cell = rnn_cells(rnn, first, count);
  return std::move(rnn).unrolled();
}

}  // namespace

Kernel rnn_cells(const RnnSteps& rnn, int64_t first, int64_t count) { return {.run = Cells(rnn, first, count)}; }

Kernel prepare_simd_rnn(KernelRequest& request) {
  const RnnSteps rnn(request);
  const MatmulLoop loop = matmul_loop();
  // Every thread reads the whole weight at each step, which takes a few rows to repay; and packing takes a few steps.
  const int64_t threads = usable_threads();
  if (!loop.beats_library || rnn.batch < 8 * threads || rnn.steps < 2) return {};
  std::vector<Kernel> parts(threads);
  for (int64_t i = 0; i < threads; ++i) {
    const int64_t first = rnn.batch * i / threads;
    parts[i] = some_sequences(rnn, loop, first, rnn.batch * (i + 1) / threads - first);
  }

  const int64_t depth = rnn.backward ? rnn.gates_width : rnn.hidden,
                columns = rnn.backward ? rnn.hidden : rnn.gates_width;
  const int64_t panel = loop.tile_columns, panels = (columns + panel - 1) / panel;
  auto run = [=, parts = std::move(parts), backward = rnn.backward, hidden = rnn.hidden](const Buffers& buffers) {
    const Matrix stored = Matrix::over(buffers.inputs[backward ? 2 : 1], hidden),
                 weight = backward ? stored : stored.transposed();
    parallel_for(panels, grain_for(panel * depth), [&](int64_t begin, int64_t end) {
      loop.pack(weight.from(0, begin * panel), depth, std::min(end * panel, columns) - begin * panel,
                static_cast<float*>(buffers.scratch) + begin * panel * depth);
    });
    parallel_for(threads, 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) parts[i].run(buffers);
    });
  };
  return {.run = std::move(run), .scratch_bytes = panels * panel * depth * sizeof(float), .implementation = "Highway"};
}

}  // namespace reel::cpu
