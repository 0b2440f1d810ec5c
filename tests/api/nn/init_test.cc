// Initialisers, and the values that layers start with.
#include "reel/nn/init.h"

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <numbers>

#include "reel/nn/attention.h"
#include "reel/nn/convolution.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/grids.h"
#include "reel/ops/matmul.h"
#include "reel/ops/random.h"
#include "reel/ops/reduction.h"
#include "reel/ops/statistics.h"
#include "reel/ops/view.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

namespace init = nn::init;

// Within five standard errors. The largest magnitude tells a uniform distribution from a normal one.
void expect_distribution(const Tensor& values, double centre, double spread, bool is_uniform) {
  const Tensor z = (values - centre) / spread;
  const double error = 5 / std::sqrt(static_cast<double>(z.size()));
  CHECK(std::abs(mean(z).item<double>()) < error);
  CHECK(std::abs(stddev(z).item<double>() - 1) < error / std::numbers::sqrt2);
  CHECK((max(abs(z)).item<double>() < std::numbers::sqrt3 + 1e-5) == is_uniform);
}

TEST_CASE("initialisers have the distributions of their definitions") {
  random::seed(1);
  const Variable w(zeros({200, 50, 2}));  // Its fan-in is 100, and its fan-out 400.
  init::constant(w, 3);
  expect_equal(w, full(w.shape(), 3.0));
  init::uniform(w, 1, 3);
  expect_distribution(w, 2, std::sqrt(1.0 / 3), true);
  init::normal(w, 1, 3);
  expect_distribution(w, 1, 3, false);
  init::xavier_uniform(w, 2);
  expect_distribution(w, 0, 2 * std::sqrt(2.0 / 500), true);
  init::xavier_normal(w);
  expect_distribution(w, 0, std::sqrt(2.0 / 500), false);
  init::kaiming_uniform(w, {.negative_slope = 2});
  expect_distribution(w, 0, std::sqrt(0.4 / 100), true);
  init::kaiming_normal(w, {.mode = init::FanMode::fan_out, .nonlinearity = init::Nonlinearity::relu});
  expect_distribution(w, 0, std::sqrt(2.0 / 400), false);
  init::trunc_normal(w, 1, 2, 1, INFINITY);  // The half-normal distribution.
  expect_distribution(w, 1 + 2 * std::sqrt(2 / std::numbers::pi), 2 * std::sqrt(1 - 2 / std::numbers::pi), false);
  CHECK(min(w).item<double>() >= 1);
  init::trunc_normal(w);
  expect_distribution(w, 0, 0.879626, false);  // The square root of 1 - 4 phi(2) / erf(sqrt 2).
  CHECK(max(abs(w)).item<double>() <= 2);
  CHECK(init::calculate_gain(init::Nonlinearity::tanh) == 5.0 / 3);

  expect_error([] { init::xavier_uniform(Variable(zeros({3}))); }, {"xavier_uniform", "2 axes"});
  expect_error([&] { init::trunc_normal(w, 0, 1, 2, -2); }, {"trunc_normal", "from 2 to -2"});
}

TEST_CASE("orthogonal fills the shorter side") {
  const Variable wide(zeros({3, 2, 4})), tall(zeros({5, 3}));
  init::orthogonal(wide, 2);
  init::orthogonal(tall);
  const Tensor rows = flatten(wide, 1);
  expect_close(matmul(rows, transpose(rows)) / 4, eye(3));
  expect_close(matmul(transpose(tall), tall), eye(3));
}

TEST_CASE("transposed convolutions and attention start as PyTorch's do") {
  random::seed(1);
  const nn::ConvTranspose1d convolution(8, 2000, 3, {.groups = 4});
  for (const Variable& each : convolution.parameters()) expect_distribution(each, 0, std::sqrt(1.0 / 3 / 1500), true);
  const nn::MultiheadAttention fused(64, 2), separate(64, 2, {.kdim = 192});
  expect_distribution(*fused.in_proj_weight, 0, std::sqrt(2.0 / 256), true);
  expect_distribution(*separate.k_proj_weight, 0, std::sqrt(2.0 / 256), true);
  expect_distribution(*separate.v_proj_weight, 0, std::sqrt(2.0 / 128), true);
  expect_distribution(fused.out_proj.weight, 0, std::sqrt(1.0 / 3 / 64), true);
  expect_equal(*fused.in_proj_bias, zeros({192}));
  expect_equal(*fused.out_proj.bias, zeros({64}));
}

}  // namespace
}  // namespace reel::testing
