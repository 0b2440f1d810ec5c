// The loop over time of one LSTM or GRU layer, in one direction. ops/internal/primitives.h lists the inputs and the
// outputs. Work that does not depend on the previous state is left to ordinary ops. That includes the input's
// projection and the weight's gradient.

#include <vector>

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/ops/activation.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/manipulation.h"
#include "reel/ops/matmul.h"
#include "reel/ops/reduction.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

// The inputs of one step: the gates' terms from the input and from the previous state, and that state itself.
struct Step {
  Tensor projected, recurrent, state;
};

struct Lstm {
  explicit Lstm(const Step& step) : last_cell(split(step.state, 2, 1)[1]) {
    const std::vector<Tensor> terms = split(step.projected + step.recurrent, 4, 1);
    input = sigmoid(terms[0]);
    forget = sigmoid(terms[1]);
    candidate = tanh(terms[2]);
    output = sigmoid(terms[3]);
    cell = forget * last_cell + input * candidate;
  }

  Tensor state() const { return concat({output * tanh(cell), cell}, 1); }

  Step gradients(const Tensor& grad) const {
    const std::vector<Tensor> parts = split(grad, 2, 1);
    const Tensor squashed = tanh(cell);
    const Tensor of_cell = parts[1] + parts[0] * output * (1 - square(squashed));
    const Tensor of_terms =
        concat({of_cell * candidate * input * (1 - input), of_cell * last_cell * forget * (1 - forget),
                of_cell * input * (1 - square(candidate)), parts[0] * squashed * output * (1 - output)},
               1);
    return {of_terms, of_terms, concat({zeros_like(cell), of_cell * forget}, 1)};
  }

  Tensor last_cell, input, forget, candidate, output, cell;
};

struct Gru {
  explicit Gru(const Step& step) : last(step.state) {
    const std::vector<Tensor> projected = split(step.projected, 3, 1), recurrent = split(step.recurrent, 3, 1);
    reset = sigmoid(projected[0] + recurrent[0]);
    update = sigmoid(projected[1] + recurrent[1]);
    memory = recurrent[2];
    candidate = tanh(projected[2] + reset * memory);
  }

  Tensor state() const { return candidate + update * (last - candidate); }

  Step gradients(const Tensor& grad) const {
    const Tensor of_candidate = grad * (1 - update) * (1 - square(candidate));
    const Tensor of_reset = of_candidate * memory * reset * (1 - reset);
    const Tensor of_update = grad * (last - candidate) * update * (1 - update);
    return {concat({of_reset, of_update, of_candidate}, 1), concat({of_reset, of_update, of_candidate * reset}, 1),
            grad * update};
  }

  Tensor last, reset, update, memory, candidate;
};

// The five inputs that both ops have, in the compute dtype.
struct Layer {
  Layer(const Call& call, size_t first)
      : is_lstm(call.attrs.as<RnnAttrs>().is_lstm),
        dtype(compute_dtype(call[0].dtype())),
        projected(call[first].astype(dtype)),
        weight(call[first + 1].astype(dtype)),
        bias(call[first + 2].astype(dtype)),
        initial(call[first + 3].astype(dtype)),
        active(expand_dims(call[first + 4], 2)) {}

  int64_t steps() const { return projected.shape()[0]; }
  int64_t hidden() const { return weight.shape()[1]; }

  Step step(int64_t t, const Tensor& state) const {
    return {projected[t], linear(slice(state, 1, Slice(0, hidden())), weight, bias), state};
  }

  bool is_lstm;
  DType dtype;
  Tensor projected, weight, bias, initial, active;
};

Tensors decompose_forward(const Call& call) {
  const Layer layer(call, 0);
  std::vector<Tensor> states, recurrent;
  for (int64_t t = 0; t < layer.steps(); ++t) {
    const Step step = layer.step(t, t == 0 ? layer.initial : states.back());
    states.push_back(where(layer.active[t], layer.is_lstm ? Lstm(step).state() : Gru(step).state(), step.state));
    recurrent.push_back(step.recurrent);
  }
  return {stack(states).astype(call[0].dtype()), stack(recurrent).astype(call[0].dtype())};
}

// `recurrent` is computed again, so that higher derivatives see how it depends on the weight and the states.
Tensors decompose_backward(const Call& call) {
  const Layer layer(call, 1);
  const Tensor grads = call[0].astype(layer.dtype), states = call[6].astype(layer.dtype);
  std::vector<Tensor> of_projected(layer.steps()), of_recurrent(layer.steps());
  Tensor carried = zeros_like(layer.initial);
  for (int64_t t = layer.steps() - 1; t >= 0; --t) {
    const Step step = layer.step(t, t == 0 ? layer.initial : states[t - 1]);
    const Tensor grad = grads[t] + carried, active = layer.active[t];
    const Step found = layer.is_lstm ? Lstm(step).gradients(grad) : Gru(step).gradients(grad);
    of_projected[t] = where(active, found.projected, 0);
    of_recurrent[t] = where(active, found.recurrent, 0);
    carried = where(active, found.state, grad) +
              pad(matmul(of_recurrent[t], layer.weight), {{0, 0}, {0, grad.shape()[1] - layer.hidden()}});
  }
  const DType dtype = call[0].dtype();
  return {stack(of_projected).astype(dtype), stack(of_recurrent).astype(dtype), carried.astype(dtype)};
}

// The two shape rules check everything that the kernels rely on, so these ops need no `check`. `projected` is input
// `first`.
Specs infer_from(const Call& call, size_t first) {
  const auto attrs = call.attrs.as<RnnAttrs>();
  const TensorSpec &projected = call[first].spec(), &active = call[first + 4].spec();
  require_floating(call.op.name, projected);
  if (projected.ndim() != 3 || projected.shape[0] == 0 || projected.shape[2] % attrs.gates() != 0) {
    fail("{}: {} is not [steps, batch, {} * hidden] with at least one step", call.op.name, projected, attrs.gates());
  }
  const int64_t steps = projected.shape[0], batch = projected.shape[1], width = projected.shape[2];
  const int64_t hidden = width / attrs.gates();
  require_shape(call.op.name, "weight", call[first + 1].spec(), {width, hidden});
  require_shape(call.op.name, "bias", call[first + 2].spec(), {width});
  require_shape(call.op.name, "state", call[first + 3].spec(), {batch, attrs.parts() * hidden});
  for (size_t i = 1; i <= 3; ++i) require_same_dtype(call.op.name, projected, call[first + i].spec());
  require_shape(call.op.name, "mask", active, {steps, batch});
  if (active.dtype != DType::boolean) fail("{}: the mask is {}, but must be bool", call.op.name, active);
  return {call.result({steps, batch, attrs.parts() * hidden}, projected.dtype),
          call.result(projected.shape, projected.dtype)};
}

Specs infer_backward(const Call& call) {
  const Specs forward = infer_from(call, 1);
  for (const auto& [input, output] : {std::pair{0, 0}, {6, 0}, {7, 1}}) {
    require_shape(call.op.name, "gradient or a saved result", call[input].spec(), forward[output].shape);
    require_same_dtype(call.op.name, call[input].spec(), forward[output]);
  }
  return {forward[1], forward[1], call.result(call[4].shape(), call[4].dtype())};
}

Tensors rule(Vjp& v) {
  const Tensor &weight = v.input(1), &initial = v.input(3), &states = v.output(0);
  const Tensors found =
      dispatch(prim::rnn_backward,
               {&v.grad(), &v.input(0), &weight, &v.input(2), &initial, &v.input(4), &states, &v.output(1)}, v.attrs());
  const Tensor of_recurrent = flatten(found[1], 0, 1);
  Tensors gradients{found[0], {}, {}, found[2], {}};
  if (v.wants(1)) {
    const Slice hidden(0, weight.shape()[1]);
    const Tensor before = concat({initial[{newaxis, Slice(), hidden}], states[{Slice(0, -1), Slice(), hidden}]});
    gradients[1] = matmul(transpose(of_recurrent), flatten(before, 0, 1));
  }
  if (v.wants(2)) gradients[2] = sum(of_recurrent, 0);
  return gradients;
}

// If the examples share the weight and the bias, they become more sequences of the batch.
Tensors batch_rnn(const Batch& b) {
  const size_t weight = &b.call.op == &prim::rnn ? 1 : 2, bias = weight + 1, initial = weight + 2;
  if (b.has(weight) || b.has(bias)) return {};
  Tensors inputs = b.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i != weight && i != bias) inputs[i] = batching::merged(batching::stacked(b, i), i == initial ? 0 : 1);
  }
  Tensors results = dispatch_all(b.call.op, inputs, b.call.attrs);
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = batching::unmerged(results[i], b.size, b.outputs[i].shape, b.outputs[i].ndim() - 2);
  }
  return results;
}

}  // namespace

constinit const Op prim::rnn{
    .name = "rnn",
    .arity = 5,
    .attributes = layout_of<RnnAttrs>(),
    .infer = [](const Call& call) { return infer_from(call, 0); },
    .auxiliary_outputs = 1,
    .keep = {.inputs = Positions::all(), .outputs = true, .auxiliary_outputs = true},
    .joint_vjp = rule,
    .decompose = decompose_forward,
    .batch = batch_rnn,
};

constinit const Op prim::rnn_backward{
    .name = "rnn_backward",
    .arity = 8,
    .attributes = layout_of<RnnAttrs>(),
    .infer = infer_backward,
    .decompose = decompose_backward,
    .batch = batch_rnn,
};

}  // namespace reel
