// The diagnostics against ArviZ (tools/reference/diagnostics.py) and against mathematics, and the summary table.
#include "reel/prob/mcmc/diagnostics.h"

#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "reel/io/numpy.h"
#include "reel/ops/arithmetic.h"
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

TEST_CASE("constant and infinite draws") {
  expect_equal(all_diagnostics(full({2, 10}, 0.1, f64))[Slice(0, 3)], tensor({NAN, 20, 20}, f64));
  expect_equal(all_diagnostics(full({2, 10}, 3)), tensor({NAN, 20, 20, 0, 0}, f64));
  CHECK(std::isinf(r_hat(broadcast_to(tensor({{1.0}, {2.0}}), {2, 10})).item<double>()));
  expect_equal(all_diagnostics(tensor({{1.0, 2.0, INFINITY, 3.0}})), full({5}, NAN, f64));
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
