// Copies of modules that have weights of their own.
#include <catch2/catch_test_macros.hpp>
#include <memory>

#include "reel/reel.h"
#include "tests/api/nn/tied.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

// The clone starts with the original's values, and changing the clone does not change the original.
template <class Model>
void expect_independent_clone(const Model& model) {
  const StateDict before = model.state_dict();
  const Model copy = clone(model);
  REQUIRE(copy.state().size() == before.size());
  CHECK(copy.parameters().size() == model.parameters().size());
  for (const auto& [name, variable] : copy.state()) expect_equal(variable, before.at(name));
  for (const auto& [name, variable] : copy.state()) variable.assign_add(1);
  for (const auto& [name, variable] : model.state()) expect_equal(variable, before.at(name));
  copy.eval();
  copy.freeze();
  CHECK(model.is_training());
  CHECK(nn::summary(model).frozen.elements == 0);
}

TEST_CASE("every layer can be cloned") {
  const auto expect = [](const auto&... models) { (expect_independent_clone(models), ...); };
  expect(nn::Linear(2, 3), nn::Embedding(4, 2), nn::Conv1d(1, 2, 3), nn::ConvTranspose2d(1, 2, 3), nn::BatchNorm2d(2),
         nn::InstanceNorm1d(2, {.affine = true}), nn::GroupNorm(1, 2), nn::LayerNorm(2), nn::RMSNorm(2), nn::Dropout(),
         nn::ReLU(), nn::LSTM(2, 3, {.num_layers = 2, .bidirectional = true}), nn::GRUCell(2, 3),
         nn::MultiheadAttention(4, 2, {.kdim = 3}), Tied(),
         nn::TransformerDecoder(nn::TransformerDecoderLayer(4, 2, {.dim_feedforward = 3}), 2, nn::LayerNorm(4)));
}

TEST_CASE("a clone keeps ties, frozen parameters and modes") {
  const Tied model;
  model.head.bias->freeze();
  model.norms[0].eval();
  const Tied copy = clone(model);
  CHECK(copy.head.weight.id() == copy.table.weight.id());
  CHECK(copy.head.weight.id() != model.head.weight.id());
  CHECK(copy.head.bias->is_frozen());
  CHECK(copy.is_training());
  CHECK_FALSE(copy.norms[0].is_training());
}

TEST_CASE("a clone of nested Sequentials computes with its own weights and modes") {
  const nn::Linear twice(2, 2);
  const nn::Sequential model(twice, relu, nn::Sequential(twice, nn::Dropout(1)));
  nn::Sequential target = model;
  target = clone(model);
  CHECK(target.parameters().size() == 2);
  for (const Variable& parameter : target.parameters()) parameter.assign(ones_like(parameter));
  target.eval();
  expect_equal(target(ones({2})), full({2}, 7.0));
  expect_equal(model(ones({2})), zeros({2}));
  CHECK(all(twice.weight < 1).item<bool>());
}

TEST_CASE("a transformer's layers are clones of the given one, with its replaced members") {
  nn::TransformerEncoderLayer layer(4, 2, {.dim_feedforward = 3, .dropout = 0});
  layer.norm2 = nn::LayerNorm(4, {.eps = 10, .elementwise_affine = false});
  const nn::TransformerEncoder encoder(layer, 2);
  const Tensor x = random::normal({3, 1, 4});
  expect_equal(encoder(x), layer(layer(x)));
  CHECK(encoder.parameters().size() == 2 * layer.parameters().size());
}

TEST_CASE("a module that a clone would share parts with is refused, and stays as it was") {
  struct ByPointer : nn::Module {
    std::shared_ptr<nn::Linear> head = std::make_shared<nn::Linear>(2, 2);
    nn::Parts parts() const override { return {{"head", *head}}; }
  } const by_pointer;
  struct ByReference : nn::Module {
    explicit ByReference(const Variable& given) : gain(given) {}
    const Variable& gain;
    nn::Parts parts() const override { return {{"gain", gain}}; }
  } const by_reference(by_pointer.head->weight);
  struct ByTemporary : nn::Module {
    Variable gain{ones({})};
    nn::Parts parts() const override { return {{"gains", std::vector{gain}}}; }
  } const by_temporary;
  const Variable weight = by_pointer.head->weight;
  expect_error([&] { clone(by_pointer); }, {"clone", "'head'", "by value"});
  expect_error([&] { clone(by_reference); }, {"clone", "'gain'", "by value"});
  expect_error([&] { clone(by_temporary); }, {"clone", "'gains.0'"});
  expect_error([&] { clone(static_cast<const nn::Module&>(by_temporary)); }, {"clone", "base class"});
  CHECK(by_pointer.head->weight.id() == weight.id());
}

}  // namespace
}  // namespace reel::testing
