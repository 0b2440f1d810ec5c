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

struct RnnCell {
  void (*step)(int64_t hidden, CellValues<const float> values, float* next_state);

  /// The gradient of the next state is `grad` plus what `gradients.state` holds on entry.
  void (*step_back)(int64_t hidden, CellValues<const float> values, const float* grad, CellValues<float> gradients);
};

RnnCell rnn_cell(bool is_lstm);

}  // namespace reel::cpu
