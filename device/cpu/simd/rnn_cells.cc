#include "reel/device/cpu/simd/rnn_cells.h"

#include <tuple>

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/rnn_cells.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/real_functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// One vector's worth of a cell's hidden units. A row has several parts of `hidden` elements, such as the gates, and
// these lanes occur once in each part.
template <class L>
struct Units {
  using T = typename L::T;
  using Vector = hn::Vec<hn::ScalableTag<T>>;

  HWY_INLINE Vector load(const T* row, int64_t part = 0) const { return lanes.load(row + part * hidden); }
  HWY_INLINE void store(Vector x, T* row, int64_t part = 0) const { lanes.store(x, row + part * hidden); }
  HWY_INLINE Vector term(int64_t gate) const { return load(values.projected, gate) + load(values.recurrent, gate); }

  L lanes;
  int64_t hidden;
  CellValues<const T> values;
};

// The derivatives of sigmoid and tanh, from their values.
HWY_INLINE auto sigmoid_slope(auto y) { return hn::NegMulAdd(y, y, y); }
HWY_INLINE auto tanh_slope(auto y) { return hn::NegMulAdd(y, y, splat(y, 1)); }

template <class T>
struct Lstm {
  using Vector = hn::Vec<hn::ScalableTag<T>>;

  template <class L>
  HWY_INLINE explicit Lstm(const Units<L>& at)
      : input(sigmoid(at.term(0))),
        forget(sigmoid(at.term(1))),
        candidate(tanh(at.term(2))),
        output(sigmoid(at.term(3))),
        last_cell(at.load(at.values.state, 1)),
        cell(forget * last_cell + input * candidate),
        squashed(tanh(cell)) {}

  HWY_INLINE void store_state(const auto& at, T* state) const {
    at.store(output * squashed, state);
    at.store(cell, state, 1);
  }

  HWY_INLINE void store_gradients(const auto& at, const T* grad, CellValues<T> of) const {
    const Vector of_hidden = at.load(grad) + at.load(of.state);
    const Vector of_cell = at.load(grad, 1) + at.load(of.state, 1) + of_hidden * output * tanh_slope(squashed);
    for (T* terms : {of.projected, of.recurrent}) {
      at.store(of_cell * candidate * sigmoid_slope(input), terms, 0);
      at.store(of_cell * last_cell * sigmoid_slope(forget), terms, 1);
      at.store(of_cell * input * tanh_slope(candidate), terms, 2);
      at.store(of_hidden * squashed * sigmoid_slope(output), terms, 3);
    }
    at.store(hn::Zero(hn::ScalableTag<T>()), of.state);
    at.store(of_cell * forget, of.state, 1);
  }

  Vector input, forget, candidate, output, last_cell, cell, squashed;
};

template <class T>
struct Gru {
  using Vector = hn::Vec<hn::ScalableTag<T>>;

  template <class L>
  HWY_INLINE explicit Gru(const Units<L>& at)
      : reset(sigmoid(at.term(0))),
        update(sigmoid(at.term(1))),
        memory(at.load(at.values.recurrent, 2)),
        candidate(tanh(at.load(at.values.projected, 2) + reset * memory)),
        gap(at.load(at.values.state) - candidate) {}

  HWY_INLINE void store_state(const auto& at, T* state) const { at.store(candidate + update * gap, state); }

  HWY_INLINE void store_gradients(const auto& at, const T* grad, CellValues<T> of) const {
    const Vector of_hidden = at.load(grad) + at.load(of.state);
    const Vector of_candidate = of_hidden * (splat(update, 1) - update) * tanh_slope(candidate);
    for (T* terms : {of.projected, of.recurrent}) {
      at.store(of_candidate * memory * sigmoid_slope(reset), terms, 0);
      at.store(of_hidden * gap * sigmoid_slope(update), terms, 1);
    }
    at.store(of_candidate, of.projected, 2);
    at.store(of_candidate * reset, of.recurrent, 2);
    at.store(of_hidden * update, of.state);
  }

  Vector reset, update, memory, candidate, gap;
};

template <class Cell, class T>
HWY_FLATTEN void step(int64_t hidden, CellValues<const T> values, T* next_state) {
  for_each_vector(hn::ScalableTag<T>(), 0, hidden, [&]<class L>(L lanes) HWY_ATTR {
    const Units<L> at{lanes, hidden, values};
    Cell(at).store_state(at, next_state);
  });
}

template <class Cell, class T>
HWY_FLATTEN void step_back(int64_t hidden, CellValues<const T> values, const T* grad, CellValues<T> gradients) {
  for_each_vector(hn::ScalableTag<T>(), 0, hidden, [&]<class L>(L lanes) HWY_ATTR {
    const Units<L> at{lanes, hidden, values};
    Cell(at).store_gradients(at, grad, gradients);
  });
}

template <class T>
RnnCell<T> cell_in(bool is_lstm) {
  return is_lstm ? RnnCell<T>{step<Lstm<T>>, step_back<Lstm<T>>} : RnnCell<T>{step<Gru<T>>, step_back<Gru<T>>};
}

}  // namespace

std::tuple<RnnCell<float>, RnnCell<double>> find_rnn_cells(bool is_lstm) {
  return {cell_in<float>(is_lstm), cell_in<double>(is_lstm)};
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_rnn_cells);

template <class T>
RnnCell<T> rnn_cell(bool is_lstm) {
  return std::get<RnnCell<T>>(HWY_DYNAMIC_DISPATCH(find_rnn_cells)(is_lstm));
}
template RnnCell<float> rnn_cell(bool is_lstm);
template RnnCell<double> rnn_cell(bool is_lstm);

}  // namespace reel::cpu
#endif
