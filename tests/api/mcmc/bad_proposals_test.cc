// Densities that throw at some points: which of those errors reject a proposal, and which reach the caller.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <numbers>

#include "reel/graph/control_flow.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/grids.h"
#include "reel/ops/linalg.h"
#include "reel/ops/random.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/reduction.h"
#include "reel/prob/mcmc/summary.h"
#include "tests/support/expect.h"

namespace reel::prob {
namespace {

using namespace testing;
using Density = std::function<Tensor(const Tensor&)>;

Tensor standard_normal(const Tensor& x) { return -sum(square(x)) / 2; }

// A 1 by 1 matrix, which is singular unless `x` is positive.
Tensor matrix_of(const Tensor& x) { return reshape((x > 0).astype(x.dtype()), {1, 1}); }

TEST_CASE("a matrix that linalg refuses is a rejected proposal, exactly as a NaN is") {
  const Density with_nan = [](const Tensor& x) { return where(x > 0, standard_normal(x), NAN); };
  const std::vector<Density> zero_or_error{
      [](const Tensor& x) { return sum(linalg::cholesky(matrix_of(x))) - 1; },
      [](const Tensor& x) { return sum(linalg::solve(matrix_of(x), ones({1}))) - 1; },
      [](const Tensor& x) { return sum(linalg::solve_triangular(matrix_of(x), ones({1}))) - 1; },
      [](const Tensor& x) { return sum(linalg::matrix_power(matrix_of(x), -1)) - 1; },
      [](const Tensor& x) { return (linalg::matrix_rank(1 / matrix_of(x)) - 1).astype(x.dtype()); },
      [](const Tensor& x) {
        return cond(x < 100, [&] { return sum(linalg::inv(matrix_of(x))) - 1; }, [&] { return 0 * x; });
      }};
  const auto [batch, eager] = GENERATE(table<int64_t, bool>({{1, false}, {5, false}, {2, true}}));
  const SamplerOptions options{.chains = 5, .warmup = 10, .draws = 10, .chains_per_batch = batch, .eager = eager};
  const auto run = [&](const Density& density) {
    random::seed(1);
    return std::pair{nuts(density, tensor(0.5), options), hmc(density, tensor(0.5), options)};
  };
  const auto expected = run(with_nan);
  REQUIRE(expected.first.divergence_count() > 0);
  for (size_t i = 0; i < zero_or_error.size(); ++i) {
    CAPTURE(i, batch, eager);
    const auto found = run([&](const Tensor& x) { return standard_normal(x) + zero_or_error[i](x); });
    expect_equal(found.first.draws, expected.first.draws);
    expect_equal(found.second.draws, expected.second.draws);
    CHECK(found.first.divergences == expected.first.divergences);
  }
}

TEST_CASE("a Gaussian process is sampled, although warm-up proposes kernels that have no Cholesky factor") {
  random::seed(GENERATE(0, 1, 2));
  const Tensor t = linspace(0, 5, 30), y = sin(t) + 0.1 * random::normal({30});
  const Tensor distances = square(t - expand_dims(t, 1));
  // The logarithms of the amplitude, the length and the noise.
  const auto density = [&](const Tensor& x) {
    const Tensor lower = linalg::cholesky(exp(2 * x[0] - distances / (2 * exp(2 * x[1]))) + exp(2 * x[2]) * eye(30));
    return standard_normal(linalg::solve_triangular(lower, y)) - sum(log(linalg::diagonal(lower))) +
           standard_normal(x / 2);
  };
  const Summary table = summary(nuts(density, zeros({3}), {.warmup = 200, .draws = 200}));
  INFO(table);
  CHECK(std::abs(table["x[2]"].mean - std::log(0.1)) < 0.4);
  for (const Summary::Row& row : table.rows) CHECK(row.r_hat < 1.05);
}

TEST_CASE("an index out of range is rejected in warm-up, and is an error where the posterior has mass") {
  const bool eager = GENERATE(false, true);
  const auto sample_within = [&](int64_t length) {
    random::seed(2);
    const auto density = [table = zeros({length})](const Tensor& x) {
      return standard_normal(x) + table[abs(x).astype(DType::i64)];
    };
    return nuts(density, tensor(0.0), {.warmup = 100, .draws = 100, .jitter = 100, .eager = eager});
  };
  CHECK(std::abs(mean(sample_within(20).draws).item<double>()) < 0.3);
  expect_error([&] { sample_within(1); }, {"out of"});
}

TEST_CASE("an error that no proposal has caused reaches the caller") {
  const auto indefinite = [](const Tensor& x) { return standard_normal(x) + sum(linalg::cholesky(-eye(2))); };
  expect_error([&] { nuts(indefinite, tensor(0.0)); }, {"not positive definite"});

  const auto misshapen = [](const Tensor& x) {
    return x.item<double>() < 1 ? standard_normal(x) : sum(matmul(ones({2, 3}), ones({2, 3})));
  };
  expect_error([&] { nuts(misshapen, tensor(0.0), {.warmup = 50, .eager = true}); }, {"matmul"});

  for (const int failing_calls : {1, 1000}) {
    int calls = 0;
    const auto tiring = [&](const Tensor& x) {
      ++calls;
      if (calls > 20 && calls <= 20 + failing_calls) throw Error("tired");
      return standard_normal(x);
    };
    expect_error([&] { nuts(tiring, tensor(0.0), {.eager = true}); }, {"tired"});
  }
}

}  // namespace
}  // namespace reel::prob
