// Values and gradients against mpmath's, at parameters where the terms of the usual formulas cancel.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <functional>
#include <sstream>

#include "reel/autograd/gradients.h"
#include "reel/autograd/vmap.h"
#include "reel/graph/trace.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/slicing.h"
#include "reel/prob/continuous.h"
#include "tests/api/prob/cases.h"
#include "tests/support/expect.h"
#include "tests/support/values.h"

using namespace reel;
using namespace reel::testing;
using List = std::vector<Tensor>;

namespace {

// Each number may be off by its own rounding, and by a few times what the rounding of the inputs to f64 would do.
// The inputs at the positions `counts` are whole numbers, and their derivatives mean nothing.
void expect_fact(const Fact& fact, const std::function<Tensor(const List&)>& function, const List& inputs,
                 const std::vector<size_t>& counts = {}) {
  INFO(fact.line);
  std::string exact_text, leeway_text;
  std::istringstream(fact.expected) >> exact_text >> leeway_text;
  const std::vector<double> exact = numbers_in(exact_text), leeway = numbers_in(leeway_text);
  const DType dtype = inputs[0].dtype();
  const double rounding = dtype == DType::f32 ? 1e-7 : 1e-11;

  const auto rounded = [&](double number) { return tensor(number, DType::f64).astype(dtype); };
  const auto eager = [&](const List& all) { return value_and_grad(function)(all); };
  for (const auto& [value, gradients] : {eager(inputs), trace(eager)(inputs)}) {
    expect_close(value, rounded(exact[0]), Tolerance{rounding, 1e-12 + 8 * leeway[0]});
    for (size_t i = 0, at = 1; i < inputs.size(); ++i) {
      const std::vector<double> sizes = inputs[i].to_vector<double>(), slopes = gradients[i].to_vector<double>();
      for (size_t j = 0; j < slopes.size(); ++j, ++at) {
        if (std::ranges::count(counts, i) > 0) continue;
        CAPTURE(i, j);
        // A slope that is lost in the value's own rounding, even if the input were to double, does not count.
        const double negligible = 1e-12 / std::max(std::abs(sizes[j]), 1.0);
        expect_close(rounded(slopes[j]), rounded(exact[at]), Tolerance{rounding, negligible + 8 * leeway[at]});
      }
    }
  }
}

}  // namespace

TEST_CASE("log_prob keeps its digits at large parameters", "[cpu]") {
  const DType dtype = GENERATE(DType::f32, DType::f64);
  for (const Fact& fact : facts_about("log_prob", "mpmath.txt")) {
    List all = fact.subject.tensors(dtype);
    all.insert(all.begin(), tensor_in(fact.arguments, dtype));
    std::vector<size_t> counts;
    if (fact.subject.name == "Poisson") counts = {0};
    if (fact.subject.name.starts_with("Binomial")) counts = {0, 1};
    expect_fact(
        fact, [&](const List& x) { return fact.subject.with({x.begin() + 1, x.end()})->log_prob(x[0]); }, all, counts);
  }
}

TEST_CASE("entropies keep their digits at large parameters", "[cpu]") {
  const DType dtype = GENERATE(DType::f32, DType::f64);
  for (const Fact& fact : facts_about("entropy", "mpmath.txt")) {
    expect_fact(fact, [&](const List& all) { return fact.subject.with(all)->entropy(); }, fact.subject.tensors(dtype));
  }
}

TEST_CASE("KL divergences keep their digits at large parameters", "[cpu]") {
  const DType dtype = GENERATE(DType::f32, DType::f64);
  for (const Fact& fact : facts_about("kl", "mpmath.txt")) {
    const Case other(fact.arguments);
    List all = fact.subject.tensors(dtype);
    const auto first = std::ssize(all);
    for (const Tensor& parameter : other.tensors(dtype)) all.push_back(parameter);
    const auto kl = [&](const List& x) {
      return kl_divergence(*fact.subject.with({x.begin(), x.begin() + first}),
                           *other.with({x.begin() + first, x.end()}));
    };
    expect_fact(fact, kl, all, other.name == "Binomial" ? std::vector<size_t>{0, 2} : std::vector<size_t>{});
  }
}

TEST_CASE("narrow Betas diverge as the Normals that they approach") {
  // Normals of one mean whose variances have the ratio r have the divergence (r - 1 - log(r)) / 2.
  const auto kl = [](const Tensor& a, const Tensor& b) { return kl_divergence(prob::Beta(a, a), prob::Beta(b, b)); };
  for (const double a : {1e14, 1e100}) {
    const auto [value, slope] = value_and_grad([&](const Tensor& own) { return kl(own, f64(2 * a)); })(f64(a));
    expect_close(value, f64((1 - std::log(2)) / 2), Tolerance{1e-11});
    expect_close(slope, f64(-0.5 / a), Tolerance{1e-11});
    expect_equal(kl(f64(a), f64(a)), f64(0));
  }
}

TEST_CASE("small and large concentrations may share a batch or a graph") {
  const auto slope = grad([](const Tensor& a) { return prob::Beta(a, a).log_prob(0.5); });
  // It is 2 digamma(2 a) - 2 digamma(a) - 2 log(2), which approaches 1 / (2 a); and its own slope -1 / (2 a^2).
  const Tensor sizes = f64({1, 0x1p50}), expected = f64({2 - 2 * std::log(2), 0x1p-51});
  constexpr Tolerance tight{1e-12};
  expect_close(vmap(slope)(sizes), expected, tight);
  expect_close(trace(vmap(slope))(sizes), expected, tight);
  expect_close(trace(vmap(grad(slope)))(sizes), f64({M_PI * M_PI / 3 - 4, -0x1p-101}), tight);
  const auto traced = trace(slope);
  for (int i = 0; i < 2; ++i) expect_close(traced(sizes[i]), expected[i], tight);
}

TEST_CASE("a large concentration leaves far tails finite, and does not hide a small one") {
  expect_close(prob::Gamma(1e4, 1e-20).log_prob(f64(1e-300)),
               f64(9999 * std::log(1e-300) + 1e4 * std::log(1e-20) - std::lgamma(1e4)), Tolerance{1e-14});
  expect_close(prob::Dirichlet(f64({1, 1e20})).variance(), f64({1e-40, 1e-40}), Tolerance{1e-14});
}
