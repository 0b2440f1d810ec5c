// Autocast and loss scaling.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <thread>

#include "reel/reel.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

TEST_CASE("autocast narrows products, widens sums, and leaves the rest") {
  const DType half = GENERATE(DType::bf16, DType::f16);
  const Tensor x = ones({2, 2}), narrow = ones({2, 2}, half), images = ones({1, 1, 2, 2});
  const Autocast autocast(half);
  for (const Tensor& y :
       {matmul(x, narrow), linear(x, x, x[0]), conv2d(images, images, ones({1})),
        scaled_dot_product_attention(x, narrow, x, {.mask = x}), relu(narrow), batch_norm(narrow).output}) {
    CHECK(y.dtype() == half);
  }
  for (const Tensor& y : {sum(narrow), mean(narrow), var(narrow), softmax(narrow), log_softmax(narrow), x + x,
                          layer_norm(narrow, {2}, {.weight = x[0]}), nn::mse_loss(narrow, narrow),
                          nn::cross_entropy(narrow, tensor({0, 1}))}) {
    CHECK(y.dtype() == DType::f32);
  }
  for (const DType exact : {DType::f64, DType::i32}) CHECK(matmul(x.astype(exact), x.astype(exact)).dtype() == exact);
  expect_equal(sum(full({4}, 32768, half)), tensor(131072.0));  // Beyond f16.
}

TEST_CASE("autocast rounds a product's inputs, and gives f32 weights f32 gradients") {
  const Variable w(tensor({{1 + 0x1p-10}}));  // bf16 has 8 bits.
  GradientTape tape({.persistent = true});
  const Tensor exact = matmul(w, w);
  const Autocast autocast;
  const Tensor y = matmul(tensor({{3.0}}), w);
  expect_equal(y, tensor({{3.0}}, DType::bf16));
  expect_equal(tape.gradient(y, w), tensor({{3.0}}));
  expect_equal(tape.gradient(exact, w), tensor({{2 + 0x1p-9}}));  // It ran outside the scope.
}

TEST_CASE("autocast scopes nest, belong to their thread, and take only narrow floats") {
  const Autocast outer(DType::f16);
  {
    const Autocast off(std::nullopt);
    CHECK(!Autocast::dtype());
  }
  CHECK(Autocast::dtype() == DType::f16);
  bool elsewhere = true;
  std::thread([&] { elsewhere = Autocast::dtype().has_value(); }).join();
  CHECK(!elsewhere);
  expect_error([] { Autocast{DType::f32}; }, {"Autocast", "f32", "bf16 or f16"});
}

TEST_CASE("a trace follows a scope around its call, and keeps one inside it") {
  const Tensor x = ones({2, 2});
  const auto follows = trace([](const Tensor& a) { return matmul(a, a); }, {.verify = true});
  const auto keeps = trace([](const Tensor& a) {
    const Autocast autocast(DType::f16);
    return matmul(a, a);
  });
  for (int round = 0; round < 2; ++round) {
    expect_equal(follows(x), x * 2);
    CHECK(keeps(x).dtype() == DType::f16);
    const Autocast autocast;
    expect_equal(follows(x), (x * 2).astype(DType::bf16));
    CHECK(keeps(x).dtype() == DType::f16);
  }
  CHECK(follows.trace_count() == 2);
  CHECK(keeps.trace_count() == 1);
  CHECK(!Autocast::dtype());
}

// The loss is `slope` times the weight, with the product in f16.
struct ScaledTraining {
  ScaledTraining(bool traced, const optim::LossScalerOptions& options, double rate)
      : optimizer({weight}, {.learning_rate = rate}), scaler(options) {
    step = [this](const Tensor& slope) {
      return scaler.minimize(optimizer, [&] {
        const Autocast autocast(DType::f16);
        return sum(matmul(ones({1, 1}), weight)) * slope;
      });
    };
    if (traced) step = trace(step);
  }

  Variable weight{ones({1, 1})};
  optim::SGD optimizer;
  optim::LossScaler scaler;
  std::function<Tensor(const Tensor&)> step;
};

TEST_CASE("loss scaling saves a gradient that f16 would flush to zero") {
  const ScaledTraining training(GENERATE(false, true), {}, 0x1p28);
  expect_equal(training.step(tensor(0x1p-30)), tensor(0x1p-30));
  expect_equal(training.weight, tensor({{0.75}}));
}

TEST_CASE("the loss scale backs off at an overflow, which changes nothing else, and grows after good steps") {
  const ScaledTraining training(GENERATE(false, true), {.init_scale = 65536, .growth_interval = 2}, 0.125);
  // f16 ends just below 65536.
  const struct {
    double slope, scale, weight;
    int64_t steps;
  } history[] = {{1, 32768, 1, 0},     {1, 32768, 0.875, 1}, {NAN, 16384, 0.875, 1}, {1, 16384, 0.75, 2},
                 {1, 32768, 0.625, 3}, {2, 16384, 0.625, 3}, {2, 16384, 0.375, 4}};
  for (const auto& [slope, scale, weight, steps] : history) {
    training.step(tensor(slope));
    CHECK(training.scaler.scale() == scale);
    CHECK(training.weight.value().item<double>() == weight);
    CHECK(training.optimizer.step_count() == steps);
  }
}

TEST_CASE("loss scaling keeps the dtype of a 0-d f16 parameter") {
  const Variable w(ones({}, DType::f16));
  optim::SGD optimizer({w}, {.learning_rate = 0.25});
  optim::LossScaler({.init_scale = 8}).minimize(optimizer, [&] { return w * 2; });
  expect_equal(w, tensor(0.5, DType::f16));
}

TEST_CASE("training goes on after a long run of bad batches") {
  const Variable w(ones({1}));
  optim::SGD optimizer({w}, {.learning_rate = 0.1});
  const optim::LossScaler scaler;
  for (int batch = 0; batch < 200; ++batch) scaler.minimize(optimizer, [&] { return sum(w) * NAN; });
  CHECK(scaler.scale() == 1);
  for (int batch = 0; batch < 200; ++batch) scaler.minimize(optimizer, [&] { return sum(sqrt(w - 1)); });
  CHECK(scaler.scale() == 0x1p-14);
  for (int batch = 0; batch < 10; ++batch) scaler.minimize(optimizer, [&] { return sum(w) * 0.3; });
  expect_close(w, tensor({0.7}));
}

TEST_CASE("a loss scaler checks its options") {
  expect_error([] { optim::LossScaler({.init_scale = 1e60}); }, {"LossScaler", "init_scale"});
  expect_error([] { optim::LossScaler({.growth_factor = 1}); }, {"growth_factor"});
  expect_error([] { optim::LossScaler({.backoff_factor = NAN}); }, {"backoff_factor"});
  expect_error([] { optim::LossScaler({.growth_interval = 0}); }, {"growth_interval"});
}

}  // namespace
}  // namespace reel::testing
