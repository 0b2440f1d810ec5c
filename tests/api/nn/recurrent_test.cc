// LSTM and GRU. The expected values are PyTorch's, from tools/reference/recurrent_models.py.
#include "reel/nn/recurrent.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "reel/autograd/gradient_tape.h"
#include "reel/core/autocast.h"
#include "reel/graph/trace.h"
#include "reel/io/safetensors.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/indexing.h"
#include "reel/ops/random.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/reduction.h"
#include "tests/support/expect.h"
#include "tests/support/fixtures.h"

using namespace reel;
using namespace reel::testing;

namespace {

StateDict named(const Tensor& hidden) { return {{"hidden", hidden}}; }
StateDict named(const nn::LSTMState& state) { return {{"hidden", state.hidden}, {"cell", state.cell}}; }
template <class State>
StateDict named(const nn::RecurrentResult<State>& result) {
  StateDict all = named(result.state);
  all["output"] = result.output;
  return all;
}

// An argument that `inputs` lacks is left out of the call.
StateDict results_of(const nn::LSTM& layer, StateDict in) {
  return named(layer(in["x"], {in["hidden"], in["cell"]}, in["lengths"]));
}
StateDict results_of(const nn::GRU& layer, StateDict in) { return named(layer(in["x"], in["hidden"], in["lengths"])); }
StateDict results_of(const nn::LSTMCell& layer, StateDict in) {
  return named(layer(in["x"], {in["hidden"], in["cell"]}));
}
StateDict results_of(const nn::GRUCell& layer, StateDict in) { return named(layer(in["x"], in["hidden"])); }

using Function = std::function<StateDict(const StateDict&)>;

// The results, and the gradients of the sum of their sines.
Function with_gradients(const nn::Module& layer, const Function& function) {
  return [function, parameters = layer.named_parameters()](const StateDict& inputs) {
    StateDict sources = inputs, found;
    sources.erase("lengths");
    GradientTape tape({.persistent = true});
    tape.watch(sources);
    Tensor total = tensor(0.0);
    for (const auto& [name, result] : function(inputs)) total += sum(sin(found["results/" + name] = result));
    for (const auto& [name, source] : sources) found["gradients/" + name] = tape.gradient(total, source);
    for (const auto& [name, parameter] : parameters) found["gradients/" + name] = tape.gradient(total, parameter);
    return found;
  };
}

Function with_gradients(const auto& layer) {
  return with_gradients(layer, [layer](const StateDict& inputs) { return results_of(layer, inputs); });
}

void expect_as_pytorch(const std::string& name, const nn::Module& layer, const Function& function) {
  CAPTURE(name);
  const StateDict all = under(name, io::load_safetensors("tests/api/nn/reference/recurrent.safetensors"));
  layer.load_state_dict(under("state", all));
  for (const Function& run : {function, Function(trace(function))}) {
    const StateDict found = run(under("inputs", all));
    CHECK(found.size() == under("results", all).size() + under("gradients", all).size());
    for (const auto& [key, value] : found) {
      CAPTURE(key);
      expect_close(value, all.at(key), Tolerance{1e-5, 2e-6});
    }
  }
}

template <class Layer, class Cell>
void expect_kind_as_pytorch(const std::string& kind) {
  const auto expect = [&](const char* name, const auto& layer) {
    expect_as_pytorch(kind + " " + name, layer, with_gradients(layer));
  };
  expect("plain", Layer(3, 4));
  expect("deep", Layer(3, 2, {.num_layers = 2, .batch_first = true, .bidirectional = true}));
  expect("one sequence", Layer(3, 2, {.num_layers = 2, .bias = false}));
  expect("cell", Cell(3, 4));
}

}  // namespace

TEST_CASE("recurrent layers load PyTorch's state dicts, and give its results and gradients") {
  expect_kind_as_pytorch<nn::LSTM, nn::LSTMCell>("lstm");
  expect_kind_as_pytorch<nn::GRU, nn::GRUCell>("gru");
}

TEST_CASE("a recurrent layer does not read beyond a sequence's length") {
  const nn::LSTM lstm(3, 4, {.num_layers = 2, .bidirectional = true});
  const Tensor x = random::normal({4, 3, 3}), lengths = tensor({2, 0, 4}), hidden = random::normal({4, 3, 4});
  const Tensor spoilt = at(at(x, {Slice(2, {}), 0}).set(NAN), {Slice(), 1}).set(INFINITY);
  const auto run = [&](const Tensor& input) {
    return with_gradients(lstm)({{"x", input}, {"lengths", lengths}, {"hidden", hidden}, {"cell", -hidden}});
  };
  const StateDict clean = run(x);
  for (const auto& [key, value] : run(spoilt)) expect_equal(value, clean.at(key));
  expect_equal(clean.at("results/hidden")[{Slice(), 1}], hidden[{Slice(), 1}]);
  expect_equal(clean.at("results/output")[{Slice(), 1}], zeros({4, 8}));
}

TEST_CASE("a NaN in one sequence reaches its later steps, and no other sequence") {
  const Tensor x = at(random::normal({3, 2, 5}), {1, 0, 2}).set(NAN);
  for (const Tensor& output : {nn::LSTM(5, 20)(x).output, nn::GRU(5, 20)(x).output}) {
    expect_equal(sum(isnan(output), 2), tensor({{0, 0}, {20, 0}, {20, 0}}));
  }
}

TEST_CASE("a sequence may be run in pieces, with the state carried between them") {
  const nn::LSTM lstm(3, 21, {.num_layers = 2});
  const Tensor x = random::normal({6, 5, 3});
  const auto whole = lstm(x);
  nn::LSTMState state = lstm.zero_state(5);
  for (const Slice piece : {Slice(0, 3), Slice(3, 4), Slice(4, 6)}) {
    const auto part = lstm(x[piece], state);
    expect_close(part.output, whole.output[piece], Tolerance{1e-5, 1e-6});
    state = part.state;
  }
  expect_close(state.cell, whole.state.cell, Tolerance{1e-5, 1e-6});
}

TEST_CASE("a recurrent layer drops features between its layers, and only in training") {
  const nn::GRU dropping(3, 4, {.num_layers = 2, .dropout = 1}), plain(3, 4, {.num_layers = 2});
  plain.load_state_dict(dropping.state_dict());
  const Tensor x = random::normal({4, 2, 3});
  expect_equal(dropping(x).state[0], plain(x).state[0]);
  expect_equal(dropping(x).output, dropping(-x).output);
  CHECK(all(dropping(x).output != 0).item<bool>());
  dropping.eval();
  expect_equal(dropping(x).output, plain(x).output);
}

TEST_CASE("under Autocast a recurrent layer keeps its state in f32") {
  const nn::LSTM lstm(8, 8, {.num_layers = 2});
  const Tensor x = random::normal({5, 2, 8}), exact = lstm(x).state.cell;
  const Autocast scope;
  expect_close(lstm(x.astype(DType::bf16)).state.cell, exact, Tolerance{0, 0x1p-6});
}

TEST_CASE("recurrent weights start uniform within 1 / sqrt(hidden_size)") {
  for (const Variable& parameter : nn::GRU(3, 100).parameters()) {
    const auto largest = max(abs(parameter)).item<double>();
    CHECK((largest > 0.09 && largest <= 0.1 + 1e-8));
  }
}

TEST_CASE("a recurrent layer says what does not fit") {
  expect_error([] { nn::LSTM(3, 0); }, {"LSTM: hidden_size is 0"});
  expect_error([] { nn::GRU(3, 4, {.num_layers = -1}); }, {"GRU: num_layers is -1"});
  expect_error([] { nn::GRU(3, 4, {.dropout = 1.5}); }, {"dropout is 1.5"});
  const nn::LSTM lstm(3, 4, {.batch_first = true});
  const Tensor x = zeros({2, 5, 3});
  expect_error([&] { lstm(zeros({2, 5, 4})); }, {"LSTM", "f32[2, 5, 4]", "[batch, steps, 3]"});
  expect_error([&] { lstm(zeros({2, 0, 3})); }, {"at least one step"});
  expect_error([&] { lstm(x, lstm.zero_state(5)); }, {"LSTM", "[1, 5, 4]", "[1, 2, 4]"});
  expect_error([&] { lstm(x, {.hidden = zeros({1, 2, 4})}); }, {"both tensors"});
  expect_error([&] { lstm(x, {}, tensor({1, 2, 3})); }, {"LSTM", "i64[3]", "2 integers"});
  expect_error([&] { nn::GRUCell(3, 4)(x); }, {"GRUCell", "[batch, 3]"});
  const auto traced = trace([&](const Tensor& lengths) { return lstm(x, {}, lengths).output; });
  for (const int64_t bad : {-1, 6}) {
    expect_error([&] { lstm(x, {}, tensor({5, bad})); }, {"out of range"});
    expect_error([&] { traced(tensor({5, bad})); }, {"out of range"});
  }
}
