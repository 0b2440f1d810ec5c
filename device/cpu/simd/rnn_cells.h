// One step of an LSTM or a GRU for one sequence, after the matrix products.
#pragma once

#include <cstdint>

namespace reel::cpu {

/// The gates' terms from the input and from the previous state, and that state itself. The same struct holds their
/// gradients.
template <class T>
struct CellValues {
  T* projected;
  T* recurrent;
  T* state;
};

template <class T>
struct RnnCell {
  void (*step)(int64_t hidden, CellValues<const T> values, T* next_state);

  /// The gradient of the next state is `grad` plus what `gradients.state` holds on entry.
  void (*step_back)(int64_t hidden, CellValues<const T> values, const T* grad, CellValues<T> gradients);
};

template <class T>
RnnCell<T> rnn_cell(bool is_lstm);

}  // namespace reel::cpu
