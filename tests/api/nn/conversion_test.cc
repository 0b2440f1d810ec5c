// Constructing a model without values, and converting its weights to another dtype or to a few bits.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "reel/reel.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

struct Words : nn::Module {
  Words() { head.weight = embedding.weight; }

  nn::Parts parts() const override { return {{"embedding", embedding}, {"norm", norm}, {"mix", mix}, {"head", head}}; }
  Tensor operator()(const Tensor& ids) const { return head(norm(mix(embedding(ids)))); }

  nn::Embedding embedding{300, 96};
  nn::LayerNorm norm{96};
  nn::Linear mix{96, 96}, head{96, 300, {.bias = false}};
};

Words without_values() {
  const nn::SkipInitialization skip;
  return {};
}

double distance(const Tensor& a, const Tensor& b) {
  return (linalg::vector_norm(a.astype(DType::f32) - b) / linalg::vector_norm(b)).item<double>();
}

Tensor some_ids() { return tensor({{5, 299, 0}, {7, 7, 100}}); }

TEST_CASE("layers under SkipInitialization take no memory and no random numbers") {
  const Tensor state = random::state();
  const size_t before = memory::stats().bytes_in_use;
  memory::reset_peak();
  const nn::SkipInitialization skip;
  const nn::Linear linear(1000, 1000);
  const nn::Embedding embedding(1000, 1000, {.padding_idx = 0});
  const nn::Conv2d convolution(100, 100, 3);
  const nn::LSTM lstm(300, 300);
  const nn::TransformerEncoderLayer layer(256, 4);
  nn::init::normal(linear.weight, 0, 0.02);
  CHECK(memory::stats().peak_bytes_in_use - before < 30000);
  expect_equal(random::state(), state);
}

TEST_CASE("a model without values is an error to use, and works once it is loaded") {
  const Words original, model = without_values();
  expect_error([&] { model(some_ids()); }, {"Embedding", "not initialised"});
  expect_error([&] { trace(model)(some_ids()); }, {"not initialised"});
  model.load_state_dict(original.state_dict());
  expect_equal(model(some_ids()), original(some_ids()));
  CHECK(Words().mix.weight.has_value());
}

TEST_CASE("a model converts its dtype for all its handles, and a traced function follows") {
  const Words model;
  const auto traced = trace([&](const Tensor& ids) { return model(ids); });
  const Tensor before = traced(some_ids()), weight = model.mix.weight;
  const Words copy = model;  // NOLINT(performance-unnecessary-copy-initialization): a copy must follow.
  const DType dtype = GENERATE(DType::bf16, DType::f64);
  model.to(dtype);
  expect_equal(copy.mix.weight, weight.astype(dtype));
  CHECK(traced(some_ids()).dtype() == dtype);
  CHECK(distance(traced(some_ids()), before) < (dtype == DType::f64 ? 1e-6 : 0.02));

  const nn::LSTM lstm(2, 3);
  const nn::BatchNorm1d norm(2);
  const nn::MultiheadAttention attention(4, 2);
  for (const nn::Module* layer : std::array<const nn::Module*, 3>{&lstm, &norm, &attention}) layer->to(dtype);
  CHECK(lstm(norm(random::normal({5, 2, 2}, dtype))).output.dtype() == dtype);
  CHECK(attention.make_cache(1, 1).keys.dtype() == dtype);
  expect_error([&] { model.to(DType::i8); }, {"floating-point", "quantize"});
}

TEST_CASE("a quantized model is close to the original, and keeps its ties") {
  Words model;
  const auto traced = trace([&](const Tensor& ids) { return model(ids); });
  const Tensor before = traced(some_ids());
  const int64_t bits = GENERATE(8, 4);
  nn::quantize(model, {.bits = bits, .group_size = 32});
  CHECK(model.head.weight.id() == model.embedding.weight.id());
  CHECK(model.mix.weight.spec().bytes() == static_cast<size_t>(bits * 96 * 96 / 8));
  CHECK(model.parameters().size() == 3);

  const double error = distance(model(some_ids()), before);
  CHECK(error > 0);
  CHECK(error < 2.5 / static_cast<double>(1 << bits));
  expect_close(traced(some_ids()), model(some_ids()), Tolerance{1e-4, 1e-4});
  expect_equal(model.embedding(some_ids()),
               take(dequantize(model.embedding.quantized_weight().value()), some_ids(), 0));
  expect_equal(model.embedding.as_linear(ones({96})), model.head(ones({96})));
  expect_error([&] { model.embedding(tensor(300)); }, {"300"});

  model.to(DType::f16);
  CHECK(model.mix.weight_ranges.value().dtype() == DType::bf16);
  CHECK(distance(model(some_ids()), before) < error + 0.01);
  CHECK(model(some_ids()).dtype() == DType::f16);
}

TEST_CASE("a quantized model loads into one that was quantized without values") {
  Words original, model = without_values(), wider = without_values();
  for (Words* each : {&original, &model}) nn::quantize(*each, {.bits = 4});
  model.load_state_dict(nn::clone(original).state_dict());
  expect_equal(model(some_ids()), original(some_ids()));
  nn::quantize(wider);
  expect_error([&] { wider.load_state_dict(original.state_dict()); }, {"misshapen", "mix.weight"});
}

TEST_CASE("quantize takes the chosen layers, and an error changes nothing") {
  Words model;
  nn::quantize(model, {}, [](const std::string& path) { return path == "mix"; });
  CHECK(model.mix.quantized_weight());
  expect_error([&] { nn::quantize(model); }, {"'mix'", "already"});
  CHECK(!model.embedding.quantized_weight());
}

TEST_CASE("quantize keeps a tie that is chosen by one name, and refuses to choose nothing") {
  Words model;
  expect_error([&] { nn::quantize(model, {}, [](const std::string& path) { return path == "mix.weight"; }); },
               {"no Linear", "'embedding'"});
  nn::quantize(model, {}, [](const std::string& path) { return path == "head"; });
  CHECK(model.embedding.quantized_weight());
  CHECK(model.head.weight.id() == model.embedding.weight.id());
}

TEST_CASE("codes are never read with another layer's ranges, or in another format") {
  nn::Linear first(32, 8), second(32, 8), narrow(20, 8), coarse(32, 8);
  for (nn::Linear* layer : {&first, &second, &narrow}) nn::quantize(*layer, {.bits = 8, .group_size = 32});
  nn::quantize(coarse, {.bits = 4, .group_size = 64});
  for (const nn::Linear* layer : {&narrow, &coarse}) {
    REQUIRE(layer->weight.shape() == first.weight.shape());
    expect_error([&] { layer->load_state_dict(first.state_dict()); }, {"misshapen", "weight_format"});
  }
  for (nn::Linear layer : {second, nn::clone(second)}) {
    layer.weight = first.weight;
    expect_error([&] { layer(ones({32})); }, {"without its ranges"});
    layer.weight_ranges = first.weight_ranges;
    layer.bias = first.bias;
    expect_equal(layer(ones({32})), first(ones({32})));
  }
}

TEST_CASE("a quantized embedding's dtype is shared by its copies, and followed by a graph") {
  nn::Embedding table(10, 64);
  nn::quantize(table);
  const auto traced = trace([&](const Tensor& ids) { return table(ids); }, {.recheck = false});
  CHECK(traced(tensor({1})).dtype() == DType::f32);
  nn::Embedding(table).to(DType::bf16);
  CHECK(traced(tensor({1})).dtype() == DType::bf16);
}

TEST_CASE("an optimizer refuses parameters that were converted after it was made") {
  const nn::Linear model(4, 4);
  optim::AdamW optimizer(model.parameters());
  model.to(DType::f64);
  const Tensor before = model.weight;
  expect_error([&] { optimizer.minimize([&] { return sum(model(ones({4}, DType::f64))); }); }, {"new optimizer"});
  expect_equal(model.weight, before);
  expect_error([] { without_values().state_dict(); }, {"has no value yet"});
}

TEST_CASE("an adapter trains beneath quantized layers") {
  random::seed(1);
  Words model;
  nn::quantize(model, {.bits = 4});
  model.freeze();
  const Variable down(random::normal({4, 96}) / 10), up(zeros({96, 4}));
  optim::AdamW optimizer({down, up}, {.learning_rate = 0.02});
  const auto step = trace([&](const Tensor& ids, const Tensor& labels) {
    return optimizer.minimize([&] {
      const Tensor x = model.embedding(ids);
      return nn::cross_entropy(model.head(model.mix(x + linear(linear(x, down), up))), labels);
    });
  });
  const Tensor ids = tensor({1, 2, 3}), labels = tensor({9, 200, 31});
  const auto first = step(ids, labels).item<double>();
  for (int i = 0; i < 30; ++i) step(ids, labels);
  CHECK(step(ids, labels).item<double>() < first / 100);
}

}  // namespace
}  // namespace reel::testing
