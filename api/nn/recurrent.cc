#include "reel/nn/recurrent.h"

#include <cmath>

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/nn/initial_values.h"
#include "reel/nn/labels.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/manipulation.h"
#include "reel/ops/matmul.h"
#include "reel/ops/random.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"

namespace reel::nn {
namespace {

// The states of one layer after each step. Under Autocast, only the input's projection runs in half precision.
Tensor states_of(RnnAttrs attrs, const RecurrentWeights& weights, const Tensor& x, const Tensor& initial,
                 const Tensor& active) {
  const Tensor weight = weights.weight_hh;
  const Tensor projected = linear(x, weights.weight_ih, value_if_any(weights.bias_ih)).astype(weight.dtype());
  const Tensor bias =
      weights.bias_hh ? weights.bias_hh->value() : zeros({weight.shape()[0]}, weight.dtype(), weight.device());
  return dispatch_one(prim::rnn, {&projected, &weight, &bias, &initial, &active}, attrs);
}

// Whether each step is inside each sequence.
Tensor active_steps(std::string_view layer, const Tensor& x, const Tensor& lengths) {
  const int64_t steps = x.shape()[0], batch = x.shape()[1];
  if (!lengths.defined()) return broadcast_to(tensor(true, {}, x.device()), {steps, batch});
  const Tensor ends = checked_lengths(layer, "lengths", lengths, batch, steps, x.device());
  return expand_dims(arange(steps, {}, x.device()), 1) < ends;
}

LSTMState parted(const Tensor& state) {
  const std::vector<Tensor> parts = split(state, 2, -1);
  return {parts[0], parts[1]};
}

}  // namespace

Recurrent::Recurrent(Kind kind, int64_t input_size, int64_t hidden_size, const RecurrentOptions& options)
    : kind_(kind), hidden_size_(hidden_size), options_(options) {
  for (const auto& [name, size] :
       {std::pair{"input_size", input_size}, {"hidden_size", hidden_size}, {"num_layers", options.num_layers}}) {
    if (size < 1 || size > INT32_MAX) fail("{}: {} is {}, but must be from 1 to 2^31 - 1", kind.name, name, size);
  }
  if (std::isnan(options.dropout) || options.dropout < 0 || options.dropout > 1) {
    fail("{}: dropout is {}, but must be from 0 to 1", kind.name, options.dropout);
  }
  const int64_t rows = RnnAttrs{kind.is_lstm}.gates() * hidden_size;
  const double bound = 1 / std::sqrt(static_cast<double>(hidden_size));
  const auto draw = [&](const Shape& shape) {
    return initial_uniform(checked_spec(kind.name, shape, options.dtype), bound);
  };
  const auto bias = [&] { return options.bias ? std::optional(draw({rows})) : std::nullopt; };
  for (int64_t i = 0; i < options.num_layers * directions(); ++i) {
    const int64_t inputs = i < directions() ? input_size : directions() * hidden_size;
    weights.push_back({draw({rows, inputs}), draw({rows, hidden_size}), bias(), bias()});
  }
}

Parts Recurrent::parts() const {
  Parts named;
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    const std::string suffix =
        kind_.is_cell ? "" : message("_l{}{}", i / directions(), i % directions() ? "_reverse" : "");
    named.insert(named.end(), {{"weight_ih" + suffix, weights[i].weight_ih},
                               {"weight_hh" + suffix, weights[i].weight_hh},
                               {"bias_ih" + suffix, weights[i].bias_ih},
                               {"bias_hh" + suffix, weights[i].bias_hh}});
  }
  return named;
}

Tensor Recurrent::joined(const LSTMState& state) const try {
  const auto& [hidden, cell] = state;
  if (!hidden.defined() && !cell.defined()) return {};
  if (!hidden.defined() || !cell.defined()) fail("{}: give both tensors of the state, or neither", kind_.name);
  if (hidden.ndim() == 0 || hidden.shape() != cell.shape()) {
    fail("{}: the hidden state {} and the cell state {} must have one shape", kind_.name, hidden.spec(), cell.spec());
  }
  return concat({hidden, cell}, -1);
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, kind_.name, weights[0].weight_ih);
}

Tensor Recurrent::zero_part(int64_t batch) const {
  return zeros({std::ssize(weights), batch, hidden_size_}, weights[0].weight_hh.dtype(), weights[0].weight_hh.device());
}

// Checks a given state, or makes one of zeros. `shape` is the state's shape without its last axis.
Tensor Recurrent::checked_state(const Tensor& state, Shape shape) const {
  const int64_t parts = RnnAttrs{kind_.is_lstm}.parts();
  shape.push_back(parts * hidden_size_);
  if (!state.defined()) return zeros(shape, weights[0].weight_hh.dtype(), weights[0].weight_hh.device());
  if (state.shape() != shape) {
    Shape given = state.shape();
    if (given.ndim() > 0) given[-1] /= parts;
    shape[-1] /= parts;
    fail("{}: the state has the shape {}, but for this input must have {}", kind_.name, given, shape);
  }
  const Tensor converted = Autocast::dtype() ? state.astype(weights[0].weight_hh.dtype()) : state;
  require_same_dtype(kind_.name, converted.spec(), weights[0].weight_hh.spec());
  return converted;
}

RecurrentResult<Tensor> Recurrent::run(const Tensor& x, const Tensor& state, const Tensor& lengths) const try {
  const int64_t features = weights[0].weight_ih.shape()[1], layers = std::ssize(weights);
  const int64_t time = options_.batch_first && x.ndim() == 3 ? 1 : 0;
  if (x.ndim() < 2 || x.ndim() > 3 || x.shape()[-1] != features || x.shape()[time] == 0) {
    fail("{}: the input is {}, but must be [{}, {}] or [steps, {}], with at least one step", kind_.name, x.spec(),
         options_.batch_first ? "batch, steps" : "steps, batch", features, features);
  }
  if (x.ndim() == 2) {
    const auto [output, last] = run_layers(expand_dims(x, 1), expand_dims(checked_state(state, {layers}), 1),
                                           lengths.defined() ? flatten(lengths) : lengths);
    return {squeeze(output, 1), squeeze(last, 1)};
  }
  const auto [output, last] =
      run_layers(swapaxes(x, 0, time), checked_state(state, {layers, x.shape()[1 - time]}), lengths);
  return {swapaxes(output, 0, time), last};
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, kind_.name, weights[0].weight_ih);
}

Tensor Recurrent::run_one_step(const Tensor& x, const Tensor& state) const try {
  const int64_t features = weights[0].weight_ih.shape()[1];
  if (x.ndim() < 1 || x.ndim() > 2 || x.shape()[-1] != features) {
    fail("{}: the input is {}, but must be [batch, {}] or [{}]", kind_.name, x.spec(), features, features);
  }
  const Tensor initial = checked_state(state, {x.shape().begin(), x.shape().end() - 1});
  const Tensor step = reshape(x, {1, -1, features});
  const Tensor next = states_of({kind_.is_lstm}, weights[0], step, reshape(initial, {-1, initial.shape()[-1]}),
                                active_steps(kind_.name, step, {}));
  return reshape(next, initial.shape());
} catch (Error& error) {
  detail::rethrow_in_layer(error, *this, kind_.name, weights[0].weight_ih);
}

RecurrentResult<Tensor> Recurrent::run_layers(Tensor x, const Tensor& state, const Tensor& lengths) const {
  const Tensor active = active_steps(kind_.name, x, lengths);
  const auto masked = [&](const Tensor& series) {
    return lengths.defined() ? where(expand_dims(active, 2), series, 0) : series;
  };
  x = masked(x);  // A NaN in the padding would reach the weights' gradients.
  std::vector<Tensor> last_states;
  for (int64_t layer = 0; layer < options_.num_layers; ++layer) {
    if (layer > 0 && options_.dropout > 0 && is_training()) x = dropout(x, options_.dropout);
    std::vector<Tensor> outputs;
    for (int64_t direction = 0; direction < directions(); ++direction) {
      const auto ordered = [&](const Tensor& series) { return direction == 0 ? series : flip(series, 0); };
      const int64_t i = layer * directions() + direction;
      const Tensor states = states_of({kind_.is_lstm}, weights[i], ordered(x), state[i], ordered(active));
      outputs.push_back(ordered(slice(states, 2, Slice(0, hidden_size_))));
      last_states.push_back(states[-1]);
    }
    x = outputs.size() == 1 ? outputs[0] : concat(outputs, 2);
  }
  return {masked(x), stack(last_states)};
}

LSTM::LSTM(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options)
    : Recurrent({.name = "LSTM", .is_lstm = true}, input_size, hidden_size, options) {}

RecurrentResult<LSTMState> LSTM::operator()(const Tensor& x, const LSTMState& state, const Tensor& lengths) const {
  const auto [output, last] = run(x, joined(state), lengths);
  return {output, parted(last)};
}

GRU::GRU(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options)
    : Recurrent({.name = "GRU"}, input_size, hidden_size, options) {}

RecurrentResult<Tensor> GRU::operator()(const Tensor& x, const Tensor& state, const Tensor& lengths) const {
  return run(x, state, lengths);
}

LSTMCell::LSTMCell(int64_t input_size, int64_t hidden_size, const RecurrentCellOptions& options)
    : Recurrent({.name = "LSTMCell", .is_lstm = true, .is_cell = true}, input_size, hidden_size,
                {.bias = options.bias, .dtype = options.dtype}) {}

LSTMState LSTMCell::operator()(const Tensor& x, const LSTMState& state) const {
  return parted(run_one_step(x, joined(state)));
}

GRUCell::GRUCell(int64_t input_size, int64_t hidden_size, const RecurrentCellOptions& options)
    : Recurrent({.name = "GRUCell", .is_cell = true}, input_size, hidden_size,
                {.bias = options.bias, .dtype = options.dtype}) {}

}  // namespace reel::nn
