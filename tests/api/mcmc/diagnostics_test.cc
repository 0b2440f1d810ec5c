// The diagnostics against ArviZ (tools/reference/diagnostics.py) and against mathematics, and the summary table.
#include "reel/prob/mcmc/diagnostics.h"

#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "reel/io/numpy.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/random.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"
#include "reel/prob/mcmc/summary.h"
#include "tests/support/expect.h"

namespace reel::prob {
namespace {

using namespace testing;

constexpr DType f64 = DType::f64;

Tensor all_diagnostics(const Tensor& x) {
  return stack({r_hat(x), ess_bulk(x), ess_tail(x), mcse_mean(x), mcse_sd(x)});
}

TEST_CASE("the diagnostics are ArviZ's") {
  const auto reference = io::load_npz("tests/api/mcmc/reference.npz");
  REQUIRE(reference.size() == 28);
  for (const auto& [key, draws] : reference) {
    if (!key.ends_with("/draws")) continue;
    CAPTURE(key);
    const Tensor& expected = reference.at(key.substr(0, key.find('/')) + "/expected");
    expect_close(all_diagnostics(draws), expected, Tolerance{.relative = 1e-9});
    const Summary::Row row = summary(draws)["x"];
    expect_close(tensor({row.r_hat, row.ess_bulk, row.ess_tail, row.mcse_mean, row.mcse_sd}, f64), expected,
                 Tolerance{.relative = 1e-9});
  }
}

TEST_CASE("each element has its own diagnostics") {
  random::seed(0);
  const Tensor draws = random::normal({2, 600, 2, 3});
  const Tensor all = all_diagnostics(draws);
  REQUIRE(all.shape() == Shape{5, 2, 3});
  expect_equal(all[{ellipsis, 1, 0}], all_diagnostics(draws[{ellipsis, 1, 0}]));
  CHECK(r_hat(zeros({2, 10, 0})).shape() == Shape{0});
}

TEST_CASE("infinite draws have no diagnostics") {
  expect_equal(all_diagnostics(tensor({{1.0, 2.0, INFINITY, 3.0}})), full({5}, NAN, f64));
}

TEST_CASE("a chain that is stuck leaves no diagnostics, and the summary says so") {
  random::seed(2);
  const Tensor moving = random::normal({3, 50}), chain = reshape(arange(3), {3, 1});
  CHECK(format_as(summary(moving)).find("never move") == std::string::npos);
  const auto expect_stuck = [&](const Tensor& draws, const std::vector<int64_t>& chains, const std::string& note) {
    expect_equal(all_diagnostics(draws), full({5}, NAN, f64));
    const Summary table = summary(std::vector{moving, draws}, {"a", "b"});
    CHECK(table["a"].ess_bulk > 50);
    CHECK(table["b"].stuck_chains == chains);
    CHECK(format_as(table).find("diagnostics of b are nan: the draws never move in half or more of " + note) !=
          std::string::npos);
  };
  expect_stuck(full({3, 50}, 0.1), {0, 1, 2}, "chains 0, 1, 2.");
  expect_stuck(broadcast_to(chain, {3, 50}), {0, 1, 2}, "chains 0, 1, 2.");
  expect_stuck(where(chain == 1, 0.5, moving), {1}, "chain 1.");
  expect_stuck(where(logical_and(chain == 2, arange(50) > 0), 0.5, moving), {2}, "chain 2.");

  const auto narrow = [](const Tensor& x) { return -square(x * 1e6); };
  const Summary table = summary(nuts(narrow, tensor(0.0), {.chains = 1, .warmup = 0, .draws = 200, .step_size = 1}));
  CHECK(std::isnan(table["x"].ess_bulk));
  CHECK(table["x"].stuck_chains == std::vector<int64_t>{0});
}

TEST_CASE("a long autoregressive chain has the effective size of theory") {
  random::seed(1);
  for (const double correlation : {0.0, 0.97}) {
    std::vector<double> x = random::normal({400'000}).to_vector<double>();
    for (size_t i = 1; i < x.size(); ++i) x[i] += correlation * x[i - 1];
    const double expected = 400'000 * (1 - correlation) / (1 + correlation);
    expect_close(ess_bulk(from_vector(x, {4, -1})), tensor(expected, f64), Tolerance{.relative = 0.15});
  }
}

TEST_CASE("a summary has a named row for each scalar") {
  const Tensor ramp = reshape(arange(21), {1, 21});
  const std::map<std::string, Tensor> draws{{"mu", ramp}, {"w", reshape(arange(21 * 6), {1, 21, 2, 3})}};
  const Summary table = summary(draws);
  REQUIRE(table.rows.size() == 7);
  const Summary::Row &mu = table["mu"], &w = table["w[1,0]"];
  expect_close(tensor({mu.mean, mu.sd, mu.q5, mu.median, mu.q95, w.mean}),
               tensor({10, std::sqrt(38.5), 1, 10, 19, 63}));
  CHECK(format_as(table).starts_with("name      mean      sd      5%  median      95%  mcse_mean"));
  CHECK(format_as(table).find("\nmu      10.000   6.205   1.000  10.000   19.000") != std::string::npos);
  CHECK(format_as(summary(ramp * 1e-6)).find("1e-05  6.20e-06") != std::string::npos);
  CHECK(summary(draws, {"a", "b"}).rows[2].name == "b[0,1]");

  const std::map<std::string, std::vector<std::pair<Tensor, int>>> nested{{"layers", {{ramp, 0}, {ramp, 0}}}};
  CHECK(leaf_names(nested) == std::vector<std::string>{"layers.0.0", "layers.1.0"});

  expect_error([&] { table["nu"]; }, {"'nu'"});
  expect_error([&] { summary(draws, {"a"}); }, {"summary", "1 names for 2 tensors"});
  expect_error([] { r_hat(zeros({10})); }, {"r_hat", "f32[10]", "[chains, draws, ...]"});
  expect_error([] { ess_bulk(zeros({2, 0})); }, {"ess_bulk", "at least one"});
}

}  // namespace
}  // namespace reel::prob
