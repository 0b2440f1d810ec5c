// Recurrent layers, with PyTorch's parameters and layouts.
//
//   nn::LSTM lstm(32, 64, {.num_layers = 2});
//   auto [outputs, state] = lstm(x);  // [steps, batch, 32] gives [steps, batch, 64]
#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "reel/core/default_dtype.h"
#include "reel/nn/module.h"

#pragma GCC visibility push(default)

namespace reel::nn {

struct RecurrentOptions {
  int64_t num_layers = 1;
  bool bias = true;
  bool batch_first = false;  ///< Whether the input and the output, but not the state, are [batch, steps, features].
  double dropout = 0;        ///< The probability of dropout between the layers, in training mode.
  bool bidirectional = false;
  DType dtype = default_dtype();
};

struct RecurrentCellOptions {
  bool bias = true;
  DType dtype = default_dtype();
};

/// The parameters of one layer in one direction.
struct RecurrentWeights {
  Variable weight_ih;  ///< [gates * hidden_size, inputs]
  Variable weight_hh;  ///< [gates * hidden_size, hidden_size]
  std::optional<Variable> bias_ih;
  std::optional<Variable> bias_hh;
};

struct LSTMState {
  Tensor hidden, cell;
  auto fields() { return std::tie(hidden, cell); }
};

template <class State>
struct RecurrentResult {
  Tensor output;  ///< The last layer's hidden state at each step, with the two directions side by side.
  State state;    ///< The state after each sequence's last step.
  auto fields() { return std::tie(output, state); }
};

/// The base of LSTM, GRU, LSTMCell and GRUCell.
class Recurrent : public detail::BuiltInLayer {
 public:
  Parts parts() const override;

  std::vector<RecurrentWeights> weights;  ///< Layer by layer. In each layer, the forward direction comes first.

 protected:
  struct Kind {
    const char* name;
    bool is_lstm;
    bool is_cell;
  };
  Recurrent(Kind kind, int64_t input_size, int64_t hidden_size, const RecurrentOptions& options);

  /// These methods hold a state as one tensor. An LSTM's hidden state and cell state lie side by side in it.
  Tensor joined(const LSTMState& state) const;
  Tensor zero_part(int64_t batch) const;
  RecurrentResult<Tensor> run(const Tensor& x, const Tensor& state, const Tensor& lengths) const;
  Tensor run_one_step(const Tensor& x, const Tensor& state) const;

 private:
  RecurrentResult<Tensor> run_layers(Tensor x, const Tensor& state, const Tensor& lengths) const;
  Tensor checked_state(const Tensor& state, Shape shape) const;
  int64_t directions() const { return options_.bidirectional ? 2 : 1; }

  Kind kind_;
  int64_t hidden_size_;
  RecurrentOptions options_;
};

/// PyTorch's LSTM. `x` is [steps, batch, input_size], or [steps, input_size] for one sequence. Each tensor of a state
/// is [num_layers * directions, batch, hidden_size], and is zeros if left out.
///
/// `lengths` holds an integer from 0 to `steps` for each sequence. It takes the place of PyTorch's packed sequences.
/// Steps beyond a sequence's length are not read, and their output is zero. The backward direction starts at the
/// sequence's own end.
struct LSTM : Recurrent {
  LSTM(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {});

  RecurrentResult<LSTMState> operator()(const Tensor& x, const LSTMState& state = {}, const Tensor& lengths = {}) const;
  LSTMState zero_state(int64_t batch) const { return {zero_part(batch), zero_part(batch)}; }
};

/// PyTorch's GRU. It is called like LSTM, but its state is a single tensor.
struct GRU : Recurrent {
  GRU(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {});

  RecurrentResult<Tensor> operator()(const Tensor& x, const Tensor& state = {}, const Tensor& lengths = {}) const;
  Tensor zero_state(int64_t batch) const { return zero_part(batch); }
};

/// One step of an LSTM. It takes [batch, input_size] and a state of [batch, hidden_size], and returns the next state.
struct LSTMCell : Recurrent {
  LSTMCell(int64_t input_size, int64_t hidden_size, const RecurrentCellOptions& options = {});

  LSTMState operator()(const Tensor& x, const LSTMState& state = {}) const;
};

/// One step of a GRU, with the shapes of LSTMCell.
struct GRUCell : Recurrent {
  GRUCell(int64_t input_size, int64_t hidden_size, const RecurrentCellOptions& options = {});

  Tensor operator()(const Tensor& x, const Tensor& state = {}) const { return run_one_step(x, state); }
};

}  // namespace reel::nn

#pragma GCC visibility pop
