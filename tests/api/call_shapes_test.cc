// The names and call shapes that programs are written against. None of these may stop compiling.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <sstream>

#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;

TEST_CASE("making tensors") {
  Tensor a = tensor({{1.0, 2.0}, {3.0, 4.0}});
  Tensor s = tensor(3.0, DType::f64);
  Tensor v = from_vector(std::vector<double>{1, 2, 3, 4}, {2, 2});
  Tensor z = zeros({3, 4}), o = ones({3}, DType::f64), f = full({2}, 7.0), r = arange(10);
  random::seed(1);
  Tensor n = random::normal({3, 4}), u = random::uniform({3, 4});

  std::string specs;
  for (const Tensor& x : {a, s, v, z, o, f, r, n, u}) specs += format_as(x.spec()) + " ";
  CHECK(specs == "f32[2, 2] f64[] f64[2, 2] f32[3, 4] f64[3] f32[2] i64[10] f32[3, 4] f32[3, 4] ");
  CHECK(s.item<double>() == 3);
  CHECK(v.to_vector<float>() == std::vector<float>{1, 2, 3, 4});
}

TEST_CASE("looking at, converting and printing a tensor") {
  const Tensor a = tensor({{1.0, 2.0}, {3.0, 4.0}});
  CHECK(a.shape() == Shape{2, 2});
  CHECK(a.shape()[0] == 2);
  CHECK(a.dtype() == DType::f32);
  CHECK(a.device() == default_device());
  CHECK(a.size() == 4);
  CHECK(a.astype(DType::bf16).dtype() == DType::bf16);
  expect_equal(a.to(Device::cpu()), a);
  expect_error([&] { a.to(Device::cuda(gpu_count())); }, {"cannot use cuda:"});
  std::ostringstream out;
  out << a;
  CHECK(out.str() == "[[1. 2.]\n [3. 4.]]");
}

TEST_CASE("reducing, rearranging and indexing") {
  const Tensor a = tensor({{1.0, 2.0}, {3.0, 4.0}});
  expect_equal(sum(a), tensor(10.0));
  expect_equal(sum(a, 0), tensor({4.0, 6.0}));
  expect_equal(sum(a, {0, 1}, /*keepdims=*/true), full({1, 1}, 10.0));
  expect_equal(reshape(a, {-1}), tensor({1.0, 2.0, 3.0, 4.0}));
  expect_equal(transpose(a), tensor({{1.0, 3.0}, {2.0, 4.0}}));
  expect_equal(concat({a, a}, 0), tensor({{1.0, 2.0}, {3.0, 4.0}, {1.0, 2.0}, {3.0, 4.0}}));
  expect_close(softmax(a, -1), tensor({{0.26894142, 0.73105858}, {0.26894142, 0.73105858}}));  // 1 / (1 + e)
  expect_equal(a[{Slice(0, 1), 1}], full({1}, 2.0));
  expect_equal(a[Slice(1, 2)], reshape(tensor({3.0, 4.0}), {1, 2}));
  expect_equal(a[0], tensor({1.0, 2.0}));
}

TEST_CASE("taking gradients") {
  const Tensor a = tensor({{1.0, 2.0}, {3.0, 4.0}});
  Variable w(random::normal({2, 2}));
  w.assign(tensor({{1.0, 0.0}, {0.0, 1.0}}));
  GradientTape tape;
  GradientTape persistent({.persistent = true});
  tape.watch(a);
  Tensor loss = sum(square(matmul(a, w)));
  auto [da, dw] = tape.gradient(loss, std::tuple{a, w});
  expect_equal(da, 2 * matmul(a, w.value()));
  expect_equal(dw, tensor({{20.0, 28.0}, {28.0, 40.0}}));
}

TEST_CASE("a user's own module may have the names that Reel's layers refuse") {
  struct Methods {
    int forward() const { return 1; }
    int zero_grad() const { return 2; }
  };
  struct Model : nn::Module, Methods {};
  struct Doubled : nn::Linear {
    using Linear::Linear;
    Tensor forward(const Tensor& x) const { return 2 * (*this)(x); }
  };
  CHECK(Model().forward() + Model().zero_grad() == 3);
  const Doubled layer(2, 3);
  expect_equal(layer.forward(zeros({2})), 2 * layer.bias->value());

  std::ostringstream out;
  out << layer;
  CHECK(out.str() == nn::summary(layer).table);
}

TEST_CASE("training") {
  const Tensor images = random::uniform({4, 784});
  nn::Linear model(784, 10);
  optim::AdamW optimizer(model.parameters(), {.learning_rate = 1e-3});
  auto step = [&](const Tensor& x, const Tensor& labels) {
    return optimizer.minimize([&] { return nn::cross_entropy(model(x), labels); });
  };
  const Tensor first = step(images, arange(4));
  optimizer.set_learning_rate(1e-4);
  CHECK(step(images, arange(4)).item<double>() < first.item<double>());
  STATIC_CHECK(std::is_base_of_v<std::runtime_error, Error>);
}
