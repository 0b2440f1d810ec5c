// Modules and layers. The literals are the results of PyTorch 2.14's layers of the same names and options, in f64,
// with the weights and inputs that the formulas here give.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <string>

#include "reel/reel.h"
#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;

namespace {

// sin(phase), sin(phase + 1) and so on, in row-major order.
Tensor wave(const Shape& shape, int phase = 0) {
  return reshape(sin(arange(zeros(shape).size(), DType::f64) + phase), shape).astype(DType::f32);
}

template <class Layer>
Layer with_wave_weights(const Layer& layer) {
  int phase = 0;
  for (const Variable& parameter : layer.parameters()) parameter.assign(wave(parameter.shape(), ++phase) / 2);
  return layer;
}

void expect_values(const Tensor& actual, const Shape& shape, const Literal& values) {
  expect_close(actual, reshape(tensor(values), shape));
}

std::string names(const NamedVariables& variables) {
  std::string text;
  for (const auto& [name, variable] : variables) text += name + to_string(variable.shape()) + " ";
  return text;
}

struct Block : nn::Module {
  nn::Linear linear{2, 3, {.bias = false}};
  nn::Dropout dropout;
  nn::Parts parts() const override { return {{"linear", linear}, {"dropout", dropout}}; }
};

struct Model : nn::Module {
  Variable scale{ones({1})};
  Variable frozen{ones({2}), {.trainable = false}};
  std::vector<Block> blocks{2};
  nn::BatchNorm2d norm{3};
  std::optional<nn::Linear> absent;
  nn::Parts parts() const override {
    return {{"scale", scale}, {"frozen", frozen}, {"blocks", blocks}, {"norm", norm}, {"absent", absent}};
  }
};

}  // namespace

TEST_CASE("a module names its parameters and buffers by their paths") {
  const Model model;
  CHECK(names(model.named_parameters()) ==
        "scale[1] blocks.0.linear.weight[3, 2] blocks.1.linear.weight[3, 2] norm.weight[3] norm.bias[3] ");
  CHECK(names(model.named_buffers()) ==
        "frozen[2] norm.running_mean[3] norm.running_var[3] norm.num_batches_tracked[] ");
  REQUIRE(model.parameters().size() == 5);
  CHECK(model.parameters()[2].id() == model.blocks[1].linear.weight.id());
}

TEST_CASE("a shared parameter appears once, under its first name") {
  Model model;
  model.blocks[1].linear.weight = model.blocks[0].linear.weight;
  CHECK(names(model.named_parameters()) == "scale[1] blocks.0.linear.weight[3, 2] norm.weight[3] norm.bias[3] ");
  CHECK(model.parameters().size() == 4);
}

TEST_CASE("the mode reaches all submodules, and copies share it") {
  const Model model;
  const nn::BatchNorm2d copy = model.norm;
  CHECK(model.is_training());
  model.eval();
  CHECK_FALSE(model.is_training());
  CHECK_FALSE(model.blocks[1].dropout.is_training());
  CHECK_FALSE(copy.is_training());
  model.blocks[0].train();
  CHECK(model.blocks[0].dropout.is_training());
  CHECK_FALSE(model.blocks[1].dropout.is_training());
}

TEST_CASE("Dropout acts only in training mode") {
  const nn::Dropout dropout(0.75);
  const Tensor x = ones({1000});
  CHECK(min(dropout(x)).item<float>() == 0);
  CHECK(max(dropout(x)).item<float>() == 4);
  dropout.eval();
  expect_equal(dropout(x), x);
}

TEST_CASE("Linear maps the last axis") {
  const auto layer = with_wave_weights(nn::Linear(3, 2));
  expect_values(layer(wave({2, 1, 3})), {2, 1, 2}, {0.90138244, -0.45992937, 0.10228193, 0.51398731});
  expect_equal(nn::Linear(3, 2, {.bias = false, .dtype = DType::f64})(zeros({3}, DType::f64)), zeros({2}, DType::f64));
  expect_error([&] { layer(ones({5, 4})); }, {"[5, 4]", "3"});
  expect_error([] { nn::Linear(-1, 2); }, {"Linear", "-1"});
  expect_error([] { nn::Linear(3, 2, {.dtype = DType::i32}); }, {"Linear", "i32"});
}

TEST_CASE("Conv2d passes on its options") {
  const auto layer = with_wave_weights(
      nn::Conv2d(2, 2, {2, 3}, {.stride = {2, 1}, .padding = {1, 0}, .dilation = {1, 2}, .groups = 2}));
  CHECK(names(layer.named_parameters()) == "weight[2, 1, 2, 3] bias[2] ");
  expect_values(layer(wave({1, 2, 3, 6})), {1, 2, 2, 2},
                {0.12440620, 0.20254249, 0.51681648, 0.51141067, -0.17925701, -0.16150243, 0.05722664, 0.08826173});
  expect_error([&] { layer(ones({1, 3, 8, 8})); }, {"[1, 3, 8, 8]"});
  expect_error([] { nn::Conv2d(3, 4, 3, {.groups = 2}); }, {"Conv2d", "groups"});
  expect_error([] { nn::Conv2d(3, 4, 3, {.groups = 0}); }, {"Conv2d", "groups"});
  expect_error([] { nn::Conv2d(3, 4, 0); }, {"Conv2d"});
}

TEST_CASE("Linear and Conv2d start uniform within 1 / sqrt(fan-in), from the seed") {
  const auto expect_uniform = [](const Tensor& values, double fan_in) {
    const Tensor unit = values * std::sqrt(fan_in);
    CHECK(max(abs(unit)).item<double>() <= 1 + 1e-6);
    // Five standard errors of 1000 draws.
    CHECK(std::abs(mean(unit).item<double>()) < 0.092);
    CHECK(std::abs(mean(square(unit)).item<double>() - 1.0 / 3) < 0.048);
  };
  random::seed(1);
  const nn::Linear linear(16, 1000);
  const nn::Conv2d convolution(4, 1000, {3, 2}, {.groups = 2});
  for (const Variable& parameter : linear.parameters()) expect_uniform(parameter, 16);
  for (const Variable& parameter : convolution.parameters()) expect_uniform(parameter, 12);
  random::seed(1);
  expect_equal(nn::Linear(16, 1000).weight, linear.weight);
}

TEST_CASE("BatchNorm2d tracks statistics in training, and uses them in evaluation") {
  const auto layer = with_wave_weights(nn::BatchNorm2d(2, {.eps = 1e-3, .momentum = 0.25}));
  expect_values(layer(wave({2, 2, 1, 2})), {2, 2, 1, 2},
                {0.58426684, 1.08329652, 0.61506886, -0.14227169, 0.13544934, 0.01558215, -0.55687460, 0.36631744});
  layer(wave({2, 2, 1, 2}, 2) * 3);
  layer.eval();
  expect_values(layer(wave({1, 2, 1, 2})), {1, 2, 1, 2}, {0.37173359, 0.67940904, 0.32573809, 0.10824571});
  expect_values(*layer.running_mean, {2}, {0.22676711, 0.00801508});
  expect_values(*layer.running_var, {2}, {1.32306985, 2.57761750});
  expect_equal(*layer.num_batches_tracked, tensor(2));
}

TEST_CASE("a bad input leaves the statistics of BatchNorm2d as they were") {
  const nn::BatchNorm2d layer(2);
  expect_error([&] { layer(ones({4, 3, 2, 2})); }, {"[4, 3, 2, 2]"});
  expect_error([&] { layer(ones({4, 2})); }, {"BatchNorm2d", "[4, 2]"});
  expect_error([&] { layer(ones({1, 2, 1, 1})); }, {"[1, 2, 1, 1]"});  // One value has no variance.
  expect_equal(*layer.running_mean, zeros({2}));
  expect_equal(*layer.running_var, ones({2}));
  expect_equal(*layer.num_batches_tracked, tensor(0));
}

TEST_CASE("LayerNorm normalises the last axis, or several") {
  expect_values(with_wave_weights(nn::LayerNorm(3))(wave({2, 3})), {2, 3},
                {-0.13900874, 0.35403549, -0.32283561, 1.04071674, -0.14999223, -0.44245957});
  expect_values(with_wave_weights(nn::LayerNorm({2, 2}, {.eps = 0.1}))(wave({1, 2, 2})), {1, 2, 2},
                {0.06808435, 0.39601375, -0.31859506, -0.23552706});
  expect_close(nn::LayerNorm(2, {.eps = 3})(tensor({1.0, 3.0})), tensor({-0.5, 0.5}));
  expect_error([] { nn::LayerNorm(3)(ones({3, 4})); }, {"[3, 4]"});
}

TEST_CASE("Sequential applies modules and functions in order, and names them by position") {
  const nn::Linear first(3, 4);
  const nn::Linear last(4, 2);
  nn::Sequential model(first, relu, [](const Tensor& x) { return x + 1; }, nn::Sequential(nn::Dropout(), last));
  model.append(nn::ReLU());
  model.eval();
  const Tensor x = wave({5, 3});
  expect_equal(model(x), relu(last(relu(first(x)) + 1)));
  expect_equal(nn::Sequential()(x), x);
  CHECK(model.size() == 5);
  CHECK(names(model.named_parameters()) == "0.weight[4, 3] 0.bias[4] 3.1.weight[2, 4] 3.1.bias[2] ");
}

TEST_CASE("a copy of a Sequential has the same layers") {
  nn::Sequential model(nn::Linear(3, 4), relu);
  nn::Sequential copy(model);
  copy.append(sigmoid);
  CHECK(model.size() == 2);
  CHECK(copy.size() == 3);
  CHECK(names(copy.named_parameters()) == names(model.named_parameters()));
}

TEST_CASE("a small CNN follows PyTorch through five steps of AdamW on a cosine schedule") {
  const auto model = with_wave_weights(nn::Sequential(
      nn::Conv2d(1, 4, 3, {.padding = 1, .bias = false}), nn::BatchNorm2d(4), nn::ReLU(), nn::MaxPool2d(2),
      nn::Conv2d(4, 6, 3, {.padding = 1}), nn::ReLU(), nn::AvgPool2d(2), nn::Flatten(), nn::Linear(24, 3)));
  const Tensor images = reshape(sin(square(arange(6 * 64, DType::f64))), {6, 1, 8, 8}).astype(DType::f32);
  const Tensor labels = arange(6) % 3;
  optim::AdamW optimizer(model.parameters(), {.learning_rate = 0.01});
  optimizer.set_schedule(optim::cosine_decay(5));

  for (const double loss : {1.13953105, 1.07335956, 1.03215610, 1.01112502, 1.00081488}) {
    expect_close(optimizer.minimize([&] { return nn::cross_entropy(model(images), labels); }), tensor(loss));
  }
  model.eval();
  expect_values(model(images[Slice(0, 2)]), {2, 3},
                {0.39947791, 0.32913542, 0.21238944, 0.34008515, 0.64039705, 0.52752009});
}
