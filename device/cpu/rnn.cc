// LSTM and GRU layers on Reel's own matrix product. Where possible, each thread takes some sequences through all
// their steps, and so never waits for another thread.

#include <algorithm>
#include <vector>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/element_types.h"
#include "reel/device/cpu/simd/matmul_loop.h"
#include "reel/device/cpu/simd/rnn_cells.h"
#include "reel/device/rnn_steps.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

template <class T>
class Cells {
 public:
  Cells(const RnnSteps& rnn, int64_t first, int64_t count)
      : cell_(rnn_cell<T>(rnn.attrs.is_lstm != 0)),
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
  template <class Element, class Address>
  CellValues<Element> values_at(const Address* addresses, int64_t row) const {
    const auto at = [&](size_t i, int64_t width) { return static_cast<Element*>(addresses[i]) + row * width; };
    return {at(0, gates_width_), at(1, gates_width_), at(2, state_width_)};
  }

  void step(const Buffers& buffers, int64_t row) const {
    const auto values = values_at<const T>(buffers.inputs, row);
    T* next_state = buffers.output<T>(0) + row * state_width_;
    if (buffers.input<bool>(3)[row]) return cell_.step(hidden_, values, next_state);
    std::copy_n(values.state, state_width_, next_state);
  }

  void step_back(const Buffers& buffers, int64_t row) const {
    const T* grad = buffers.input<T>(4) + row * state_width_;
    const auto gradients = values_at<T>(buffers.outputs, row);
    if (buffers.input<bool>(3)[row]) {
      return cell_.step_back(hidden_, values_at<const T>(buffers.inputs, row), grad, gradients);
    }
    for (T* terms : {gradients.projected, gradients.recurrent}) std::fill_n(terms, gates_width_, T{0});
    for (int64_t i = 0; i < state_width_; ++i) gradients.state[i] += grad[i];
  }

  RnnCell<T> cell_;
  bool backward_;
  int64_t first_, count_, hidden_, gates_width_, state_width_;
};

// The sizes and the strides of a step's product, whose `b` is the weight as it is stored.
template <class T>
Product<T> step_of(const RnnSteps& rnn) {
  const Matrix<T> states{nullptr, {rnn.state_width, 1}}, gates{nullptr, {rnn.gates_width, 1}},
      weight{nullptr, {rnn.hidden, 1}};
  if (rnn.backward) return {rnn.batch, rnn.hidden, rnn.gates_width, gates, weight, states, states};
  return {rnn.batch, rnn.gates_width, rnn.hidden, states, weight.transposed(), gates};
}

// A step's product for `count` rows from `first`. The scratch memory holds the packed weight.
template <class T>
Kernel packed_product(const RnnSteps& rnn, const MatmulLoop<T>& loop, int64_t first, int64_t count) {
  return {.run = [=, step = step_of<T>(rnn), backward = rnn.backward](const Buffers& buffers) {
    const int64_t panel = loop.tile_columns;
    parallel_for(parts_of(step.columns, panel), grain_for((count + 2) * panel * step.depth / 8),
                 [&](int64_t begin, int64_t end) {
                   const int64_t column = begin * panel;
                   const Matrix<T> c = Matrix<T>::over(buffers.outputs[0], step.c.strides.row).from(first, column);
                   loop.run_packed({count, std::min(end * panel, step.columns) - column, step.depth,
                                    Matrix<T>::over(buffers.inputs[0], step.a.strides.row).from(first),
                                    Matrix<T>::over(static_cast<T*>(buffers.scratch) + column * step.depth, panel), c,
                                    backward ? c : Matrix<T>::over(buffers.inputs[2], 0).from(0, column)});
                 });
  }};
}

// A step's product for all rows, with the weight as it is stored.
template <class T>
Kernel plain_product(const RnnSteps& rnn) {
  Kernel kernel = product_kernel(step_of<T>(rnn));
  if (!rnn.backward) return kernel;
  kernel.run = [run = std::move(kernel.run)](const Buffers& buffers) {
    const std::array<const void*, 3> inputs{buffers.inputs[0], buffers.inputs[1], buffers.outputs[0]};
    run({inputs.data(), buffers.outputs, buffers.scratch});
  };
  return kernel;
}

template <class T>
Kernel some_sequences(RnnSteps rnn, Kernel product, int64_t first, int64_t count) {
  rnn.start.run = [=, width = rnn.state_width, backward = rnn.backward](const Buffers& buffers) {
    if (backward) std::fill_n(buffers.output<T>(0) + first * width, count * width, T{0});
  };
  rnn.product = std::move(product);
  rnn.cell = rnn_cells(rnn, first, count);
  return std::move(rnn).unrolled();
}

template <class T>
Kernel prepare_in(KernelRequest& request) {
  const RnnSteps rnn(request);
  const MatmulLoop<T> loop = matmul_loop<T>();
  const Product<T> step = step_of<T>(rnn);
  // If the batch is divided, every thread reads the whole weight at each step. That pays only if each thread has
  // several rows.
  const bool divides =
      rnn.batch >= 8L * usable_threads() && (loop.beats_library || step.depth * step.columns <= 2 * loop.block_size);
  const bool is_faster = loop.beats_library && divides && rnn.steps > 1;
  if (rnn.dtype == DType::f32 && !is_faster && !loop.needs_short_chains(step.depth)) return {};
  // Packing the weight does not pay for a single step.
  if (rnn.steps == 1) return some_sequences<T>(rnn, plain_product<T>(rnn), 0, rnn.batch);

  std::vector<Kernel> parts(divides ? usable_threads() : 1);
  for (int64_t i = 0; i < std::ssize(parts); ++i) {
    const int64_t first = rnn.batch * i / std::ssize(parts), count = rnn.batch * (i + 1) / std::ssize(parts) - first;
    parts[i] = some_sequences<T>(rnn, packed_product(rnn, loop, first, count), first, count);
  }
  const int64_t panel = loop.tile_columns, panels = parts_of(step.columns, panel);
  auto run = [=, parts = std::move(parts), position = rnn.backward ? 2 : 1](const Buffers& buffers) {
    const Matrix<T> weight{const_cast<T*>(buffers.input<T>(position)), step.b.strides};
    parallel_for(panels, grain_for(panel * step.depth), [&](int64_t begin, int64_t end) {
      loop.pack(weight.from(0, begin * panel), step.depth, std::min(end * panel, step.columns) - begin * panel,
                static_cast<T*>(buffers.scratch) + begin * panel * step.depth);
    });
    parallel_for(std::ssize(parts), 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) parts[i].run(buffers);
    });
  };
  return {.run = std::move(run), .scratch_bytes = panels * panel * step.depth * sizeof(T), .implementation = "Highway"};
}

Kernel prepare_simd_rnn(KernelRequest& request) {
  return with_float_type(request.outputs[0].dtype, [&]<class T>(T) { return prepare_in<T>(request); });
}

}  // namespace

Kernel rnn_cells(const RnnSteps& rnn, int64_t first, int64_t count) {
  return with_float_type(rnn.dtype, [&]<class T>(T) { return Kernel{.run = Cells<T>(rnn, first, count)}; });
}

extern constinit const KernelTable rnn_kernels = {
    {&prim::rnn, prepare_simd_rnn, Takes::floats},
    {&prim::rnn_backward, prepare_simd_rnn, Takes::floats},
};

}  // namespace reel::cpu
