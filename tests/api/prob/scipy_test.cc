// Values against SciPy's, and draws against its distribution functions.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "reel/autograd/gradients.h"
#include "reel/graph/trace.h"
#include "reel/ops/manipulation.h"
#include "reel/ops/matmul.h"
#include "reel/prob/continuous.h"
#include "reel/prob/discrete.h"
#include "reel/prob/rejection.h"
#include "reel/prob/terms.h"
#include "tests/api/prob/cases.h"
#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;
using List = std::vector<Tensor>;

namespace {

// In SciPy, terms of the size n log(n) cancel in f64, for the largest count or concentration n.
Tolerance tolerance_for(const Case& subject, DType dtype) {
  double n = 1;
  for (const char* family : {"Gamma", "InverseGamma", "Beta", "Dirichlet", "Binomial", "Poisson"}) {
    if (subject.name.starts_with(family)) n = std::max(n, 4 * std::ranges::max(subject.parameters[0]));
  }
  const double rounding = dtype == DType::f32 ? 1e-6 : 1e-12;
  return {rounding, rounding + 1e-15 * n * std::log(n)};
}

// The Kolmogorov-Smirnov and the chi-square test at the given points, each at a level of about 1e-4.
void expect_distributed(const Tensor& draws, const std::vector<double>& points, const std::vector<double>& shares) {
  const auto n = static_cast<double>(draws.size());
  REQUIRE_FALSE(points.empty());
  std::vector<double> found = sum(draws.astype(DType::f64) <= from_vector(points, {-1, 1}), 1).to_vector<double>();
  found.push_back(n);
  double chi_square = 0, found_before = 0, expected_before = 0, distance = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    const double expected = i < shares.size() ? n * shares[i] : n;
    distance = std::max(distance, std::abs(found[i] - expected) / std::sqrt(n));
    const double in_bin = expected - std::exchange(expected_before, expected);
    chi_square += std::pow(found[i] - std::exchange(found_before, found[i]) - in_bin, 2) / std::max(in_bin, 1e-3);
  }
  const auto freedom = static_cast<double>(points.size());
  CHECK(distance < 2.23);
  CHECK(chi_square < freedom * std::pow(1 - 2 / (9 * freedom) + 3.72 * std::sqrt(2 / (9 * freedom)), 3));
}

void expect_mean(const Tensor& values, const Tensor& expected) {
  const Tensor error = sqrt(var(values, 0) / values.shape()[0]);
  INFO(mean(values, 0) << " against " << expected);
  CHECK(all(abs(mean(values, 0) - expected) <= 4.5 * error + 1e-12).item<bool>());
}

}  // namespace

TEST_CASE("log_prob is SciPy's, eagerly and in a graph, and where it is -inf the gradients are finite") {
  const DType dtype = GENERATE(DType::f32, DType::f64);
  for (const Fact& fact : facts_about("log_prob")) {
    INFO(fact.line);
    const auto log_prob = [&](const List& all) {
      return fact.subject.with({all.begin() + 1, all.end()})->log_prob(all[0]);
    };
    List all = fact.subject.tensors(dtype);
    all.insert(all.begin(), tensor_in(fact.arguments, dtype));
    const Tensor expected = tensor_in(fact.expected, dtype);
    expect_close(log_prob(all), expected, tolerance_for(fact.subject, dtype));
    expect_close(trace(log_prob)(all), expected, tolerance_for(fact.subject, dtype));
    if (isfinite(expected).item<bool>()) continue;
    for (const Tensor& gradient : grad(log_prob)(all)) CHECK(reel::all(isfinite(gradient)).item<bool>());
  }
}

TEST_CASE("moments and entropies are SciPy's") {
  const DType dtype = GENERATE(DType::f32, DType::f64);
  const Tolerance relative{dtype == DType::f32 ? 1e-6 : 1e-9, 1e-44};
  for (const Fact& fact : facts_about("mean")) {
    INFO(fact.line);
    expect_close(fact.subject.make(dtype)->mean(), tensor_in(fact.expected, dtype), relative);
  }
  for (const Fact& fact : facts_about("variance")) {
    INFO(fact.line);
    expect_close(fact.subject.make(dtype)->variance(), tensor_in(fact.expected, dtype), relative);
  }
  for (const Fact& fact : facts_about("entropy")) {
    INFO(fact.line);
    expect_close(fact.subject.make(dtype)->entropy(), tensor_in(fact.expected, dtype),
                 tolerance_for(fact.subject, dtype));
  }
}

TEST_CASE("KL divergences are the integrals that define them") {
  const DType dtype = GENERATE(DType::f32, DType::f64);
  for (const Fact& fact : facts_about("kl")) {
    INFO(fact.line);
    const Case other(fact.arguments);
    const auto kl = [&](const List& p, const List& q) { return kl_divergence(*fact.subject.with(p), *other.with(q)); };
    const List p = fact.subject.tensors(dtype), q = other.tensors(dtype);
    const Tolerance tolerance{dtype == DType::f32 ? 1e-6 : 1e-9, 1e-15};
    expect_close(kl(p, q), tensor_in(fact.expected, dtype), tolerance);
    expect_close(trace(kl)(p, q), tensor_in(fact.expected, dtype), tolerance);
  }
}

TEST_CASE("draws follow SciPy's distribution functions, and lie in the support") {
  const DType dtype = GENERATE(DType::f32, DType::f64);
  random::seed(1);
  for (const Fact& fact : facts_about("cdf")) {
    INFO(fact.line);
    const prob::AnyDistribution distribution = fact.subject.make(dtype);
    const Tensor draws = distribution->sample({40'000});
    expect_distributed(draws, numbers_in(fact.arguments), numbers_in(fact.expected));
    CHECK(all(isfinite(distribution->log_prob(draws))).item<bool>());
  }
}

TEST_CASE("counts are exact where the rejection methods begin, and their hats are tightest") {
  random::seed(6);
  const auto expect_masses = [](const prob::Distribution& counts, double mass, const auto& ratio) {
    std::vector<double> points, shares;
    double total = mass;
    while (total < 0.9999) {
      const auto k = static_cast<double>(points.size());
      points.push_back(k);
      shares.push_back(total);
      mass *= ratio(k);
      total += mass;
    }
    expect_distributed(counts.sample({400'000}), points, shares);
  };
  expect_masses(prob::Poisson(10), std::exp(-10), [](double k) { return 10 / (k + 1); });
  expect_masses(prob::Binomial(80, {.probs = 0.125}), std::pow(0.875, 80),
                [](double k) { return (80 - k) / (k + 1) / 7; });
}

TEST_CASE("at huge parameters, draws are normal and take no longer") {
  random::seed(2);
  for (const char* text : {"Poisson 1e17", "Binomial 1e17 0.75", "Gamma 1e18 3", "Beta 1e15 2e15"}) {
    INFO(text);
    const prob::AnyDistribution distribution = Case(text).make();
    expect_distributed((distribution->sample({40'000}) - distribution->mean()) / distribution->stddev(),
                       {-2, -1, 0, 1, 2}, {0.02275013, 0.15865525, 0.5, 0.84134475, 0.97724987});
  }
  for (const char* text : {"Poisson 1e300", "Binomial 1e300 0.3", "Binomial 1e33 0.3", "Gamma 1e300 1"}) {
    const prob::AnyDistribution distribution = Case(text).make();
    expect_close(distribution->sample({100}), broadcast_to(distribution->mean(), {100}), Tolerance{1e-12});
  }
}

TEST_CASE("draws of vectors have the right moments") {
  random::seed(3);
  for (const char* text :
       {"Dirichlet 0.5,2,3", "Dirichlet 0.001,0.002,0.001", "MultivariateNormal/tril 1,-1 2,0,-1,3"}) {
    INFO(text);
    const prob::AnyDistribution distribution = Case(text).make();
    const Tensor draws = distribution->sample({20'000});
    expect_mean(draws, distribution->mean());
    expect_mean(square(draws - distribution->mean()), distribution->variance());
    CHECK(all(isfinite(distribution->log_prob(draws))).item<bool>());
  }
  const Tensor draws = Case("MultivariateNormal 0,0 2,-0.75,-0.75,1").make()->sample({20'000});
  expect_mean(draws[{ellipsis, 0}] * draws[{ellipsis, 1}], tensor(-0.75, DType::f64));
}

TEST_CASE("the members of a batch are drawn each with its own parameters") {
  random::seed(4);
  const Tensor sizes = tensor({{0.01, 3.0}, {30.0, 1e5}}, DType::f64);
  for (const prob::AnyDistribution& distribution : std::vector<prob::AnyDistribution>{
           prob::Poisson(sizes), prob::Gamma(sizes, 2), prob::Categorical({.probs = tensor({{1, 2, 0}, {0, 1, 9}})}),
           prob::Binomial(tensor({5, 1000}), {.probs = tensor({{0.1}, {0.7}}, DType::f64)})}) {
    expect_mean(distribution->sample({5000}).astype(DType::f64), distribution->mean());
  }
}

TEST_CASE("a gamma draw's derivative is that of SciPy's incomplete gamma function") {
  for (const Fact& fact : facts_about("slope")) {
    INFO(fact.line);
    expect_close(prob::detail::log_gamma_slope(fact.subject.tensors()[0], tensor_in(fact.arguments)),
                 tensor_in(fact.expected), Tolerance{1e-8});
  }
  const Tensor sizes = tensor({0.1, 0.9, 3.0, 50.0}, DType::f64);
  const auto [draws, pullback] = vjp([](const Tensor& a) { return prob::Gamma(a, 1).sample(); }, sizes);
  expect_close(pullback(ones_like(draws)), draws * prob::detail::log_gamma_slope(sizes, log(draws)), Tolerance{1e-10});
}

TEST_CASE("the gradients of draws are unbiased for those of their moments") {
  random::seed(5);
  for (const char* text : {"Normal 1 2", "LogNormal 0 0.5", "HalfNormal 2", "StudentT 12 1 2", "Uniform -1 3",
                           "Exponential 2", "Gamma 0.05 2", "Gamma 6 2", "InverseGamma 12 3", "Beta 0.3 2",
                           "Dirichlet 0.5,2,3", "MultivariateNormal/tril 1,-1 2,0,-1,3"}) {
    INFO(text);
    const Case subject(text);
    List copies = subject.tensors();
    for (Tensor& copy : copies) copy = broadcast_to(copy, prob::detail::joined({10'000}, copy.shape()));
    const List found = grad([&](const List& all) { return sum(square(subject.with(all)->sample())); })(copies);
    const List expected = grad([&](const List& all) {
      return sum(subject.with(all)->variance() + square(subject.with(all)->mean()));
    })(subject.tensors());
    for (size_t i = 0; i < found.size(); ++i) expect_mean(found[i], expected[i]);
  }
}
