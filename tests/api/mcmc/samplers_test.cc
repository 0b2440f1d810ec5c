// The samplers against distributions whose moments are known.
#include "reel/prob/mcmc/samplers.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <numbers>

#include "reel/autograd/gradient_tape.h"
#include "reel/device/cpu/threads.h"
#include "reel/graph/trace.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/random.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/reduction.h"
#include "reel/prob/continuous.h"
#include "reel/prob/mcmc/summary.h"
#include "tests/support/expect.h"

namespace reel::prob {
namespace {

using namespace testing;
using Named = std::map<std::string, Tensor>;

constexpr DType f64 = DType::f64;

// Within four standard errors, which must themselves be small.
void expect_moments(const Tensor& draws, double mean, double sd) {
  const Summary table = summary(draws);
  INFO(table);
  for (const Summary::Row& row : table.rows) {
    CHECK(std::abs(row.mean - mean) < 4 * row.mcse_mean);
    CHECK(std::abs(row.sd - sd) < 4 * row.mcse_sd);
    CHECK(row.ess_bulk > 300);
    CHECK(row.r_hat < 1.02);
  }
}

Tensor standard_normal(const Tensor& x) { return -sum(square(x)) / 2; }

// Means 1 and -2, deviations 1 and 3, and a correlation of 0.9.
Tensor correlated(const Tensor& x) {
  const Tensor a = x[0] - 1, b = (x[1] + 2) / 3;
  return -(square(a) - 1.8 * a * b + square(b)) / (2 * 0.19);
}

void expect_correlated(const Tensor& draws) {
  const Tensor x = draws[{ellipsis, 0}], y = draws[{ellipsis, 1}];
  expect_moments(x, 1, 1);
  expect_moments(y, -2, 3);
  expect_moments((x - 1) * (y + 2) / 3, 0.9, std::sqrt(1.81));
}

TEST_CASE("a correlated Gaussian's moments are found") {
  const DType dtype = GENERATE(DType::f32, f64);
  const MassMatrix mass = GENERATE(MassMatrix::identity, MassMatrix::diagonal, MassMatrix::dense);
  CAPTURE(dtype, mass);
  random::seed(1);
  const SamplerOptions options{.draws = 4000, .mass_matrix = mass};
  for (const auto& posterior :
       {nuts(correlated, zeros({2}, dtype), options), hmc(correlated, zeros({2}, dtype), options)}) {
    CHECK(posterior.draws.shape() == Shape{4, 4000, 2});
    CHECK(posterior.draws.dtype() == dtype);
    expect_correlated(posterior.draws);
    if (mass != MassMatrix::dense) continue;
    expect_close(mean(posterior.inverse_mass, 0), tensor({{1.0, 2.7}, {2.7, 9.0}}, f64), Tolerance{.relative = 0.2});
  }
}

TEST_CASE("the draws are exact even when the steps are coarse, or the trees are cut short") {
  random::seed(2);
  const SamplerOptions options{.warmup = 100,
                               .draws = 25'000,
                               .step_size = 1.3,
                               .mass_matrix = MassMatrix::identity,
                               .max_tree_depth = GENERATE(1, 10),
                               .leapfrog_steps = 3,
                               .random_steps = false};
  const auto by_nuts = nuts(standard_normal, zeros({3}), options), by_hmc = hmc(standard_normal, zeros({3}), options);
  expect_moments(by_nuts.draws, 0, 1);
  expect_moments(by_hmc.draws, 0, 1);
  expect_equal(by_nuts.step_size, full({4}, 1.3, f64));
  CHECK(max(by_nuts.statistics.tree_depth).item<int64_t>() <= options.max_tree_depth);
  CHECK(all(by_hmc.statistics.leapfrog_steps == 3).item<bool>());
}

TEST_CASE("a turn between two subtrees ends the trajectory") {
  // An orbit takes 2π. Without the checks across subtrees, trees of this step size miss the turn and go round often.
  random::seed(3);
  const auto posterior = nuts(standard_normal, random::normal({200}),
                              {.warmup = 20, .draws = 100, .step_size = 0.1, .mass_matrix = MassMatrix::identity});
  CHECK(max(posterior.statistics.tree_depth).item<int64_t>() <= 6);
}

TEST_CASE("badly scaled axes are adapted") {
  random::seed(4);
  const Tensor scales = tensor({1e-4, 1e-2, 1.0, 1e2}, f64);
  const auto posterior = nuts([&](const Tensor& x) { return standard_normal(x / scales); }, zeros({4}, f64));
  expect_moments(posterior.draws / scales, 0, 1);
  expect_close(posterior.inverse_mass / square(scales), ones({4, 4}, f64), Tolerance{.relative = 0.4});
  CHECK(mean(posterior.statistics.leapfrog_steps.astype(f64)).item<double>() < 8);
}

TEST_CASE("the acceptance rate is near its target") {
  random::seed(5);
  for (const double target : {0.6, 0.8, 0.95}) {
    const auto posterior =
        nuts(standard_normal, zeros({20}), {.target_acceptance = target, .mass_matrix = MassMatrix::identity});
    expect_close(mean(posterior.statistics.acceptance), tensor(target, f64), Tolerance{.absolute = 0.04});
  }
}

TEST_CASE("the statistics describe the draws") {
  random::seed(6);
  const auto posterior = nuts(standard_normal, zeros({6}, f64));
  const DrawStatistics& statistics = posterior.statistics;
  expect_close(statistics.log_density, -sum(square(posterior.draws), 2) / 2);
  expect_moments(statistics.energy, 6, std::sqrt(6.0));  // Half a chi-squared of 12 degrees.
  const Tensor leaves = pow(2.0, statistics.tree_depth.astype(f64));
  CHECK(all(statistics.leapfrog_steps >= leaves - 1).item<bool>());
  CHECK(all(statistics.leapfrog_steps < 2 * leaves).item<bool>());
  CHECK(posterior.divergence_count() == 0);
}

TEST_CASE("constrained parameters have skewed distributions") {
  random::seed(7);
  const auto density = [](const Named& p) {
    const Tensor &gamma = p.at("gamma"), &beta = p.at("beta");
    return sum(log(gamma) - 3 * gamma) + log(beta) + 4 * log(1 - beta) + sum(2 * log(p.at("dirichlet")));
  };
  const Named start{{"gamma", ones({2, 2})}, {"beta", tensor(0.5, f64)}, {"dirichlet", tensor({0.2, 0.3, 0.5})}};
  const auto posterior = nuts(
      density, start,
      {.draws = 2000,
       .constraints = {
           {"gamma", Bijector::positive()}, {"beta", Bijector::interval(0, 1)}, {"dirichlet", Bijector::simplex()}}});
  CHECK(posterior.draws.at("gamma").shape() == Shape{4, 2000, 2, 2});
  CHECK(posterior.draws.at("gamma").dtype() == DType::f32);
  CHECK(posterior.inverse_mass.shape() == Shape{4, 7});
  expect_moments(posterior.draws.at("gamma"), 2.0 / 3, std::numbers::sqrt2 / 3);
  expect_moments(posterior.draws.at("beta"), 2.0 / 7, std::sqrt(10.0 / (49 * 8)));
  expect_moments(posterior.draws.at("dirichlet"), 1.0 / 3, std::sqrt(2.0 / 90));
}

struct Funnel {
  Tensor log_variance, x;
  auto fields() { return std::tie(log_variance, x); }
};

TEST_CASE("Neal's funnel diverges unless it is non-centred") {
  random::seed(8);
  const Funnel start{tensor(0.0), zeros({2})};
  const auto centred = nuts(
      [](const Funnel& p) {
        return standard_normal(p.log_variance / 3) + standard_normal(p.x * exp(-p.log_variance / 2)) - p.log_variance;
      },
      start, {.draws = 2000});
  CHECK(centred.divergence_count() > 10);
  expect_equal(sum(centred.statistics.divergent, 1), from_vector(centred.divergences));

  const auto non_centred =
      nuts([](const Funnel& p) { return standard_normal(p.log_variance / 3) + standard_normal(p.x); }, start,
           {.names = {"v", "x"}});
  CHECK(non_centred.divergence_count() == 0);
  expect_moments(non_centred.draws.log_variance, 0, 3);
  CHECK(summary(non_centred).rows[2].name == "x[1]");
}

TEST_CASE("a density that is NaN or infinite on the way is a rejected divergence") {
  const double outside = GENERATE(NAN, -INFINITY, INFINITY);
  random::seed(9);
  const auto half_normal = [&](const Tensor& x) { return where(x > 0, standard_normal(x), outside); };
  const SamplerOptions options{.draws = 5000, .jitter = 5, .leapfrog_steps = 3};
  for (const auto& posterior : {nuts(half_normal, tensor(0.1), options), hmc(half_normal, tensor(0.1), options)}) {
    CHECK(posterior.divergence_count() > 0);
    CHECK(min(posterior.draws).item<double>() > 0);
    expect_moments(posterior.draws, std::sqrt(2 / std::numbers::pi), std::sqrt(1 - 2 / std::numbers::pi));
  }
}

TEST_CASE("an invalid parameter of a distribution is rejected, traced or eager") {
  random::seed(12);
  // The second term cancels the factor of 1 / scale, which leaves a half-normal.
  const auto density = [](const Tensor& scale) {
    return Normal(0, scale).log_prob(0.0) + log(abs(scale)) + standard_normal(scale);
  };
  for (const bool eager : {false, true}) {
    const auto posterior = nuts(density, tensor(1.0), {.warmup = 100, .draws = 100, .eager = eager});
    CHECK(posterior.divergence_count() > 0);
    CHECK(min(posterior.draws).item<double>() > 0);
  }
}

TEST_CASE("every way to run a step gives the same distribution") {
  random::seed(10);
  int calls = 0;
  const auto counted = [&](const Tensor& x) { return ++calls, correlated(x); };
  expect_correlated(nuts(counted, zeros({2}), {.chains = 5, .chains_per_batch = 3}).draws);
  CHECK(calls == 3);  // At the start, and for batches of three and of two.
  expect_correlated(nuts(counted, zeros({2}), {.warmup = 300, .mass_matrix = MassMatrix::dense, .eager = true}).draws);
  CHECK(calls > 5000);

  const Variable shift(tensor(5.0));
  const auto shifted = [&](const Tensor& x) { return standard_normal(x - shift); };
  expect_moments(nuts(shifted, zeros({2})).draws, 5, 1);
  const GradientTape tape;
  expect_moments(nuts(standard_normal, zeros({2}), {.chains = 2, .warmup = 200}).draws, 0, 1);
}

TEST_CASE("the seed decides the draws, whatever the thread count") {
  const int threads = thread_count();
  const int64_t size = GENERATE(3, 20'000);
  const auto run = [&](uint64_t seed, int count) {
    set_thread_count(count);
    random::seed(seed);
    return nuts(standard_normal, zeros({size}, f64), {.warmup = 20, .draws = 3, .max_tree_depth = 3});
  };
  const auto one = run(1, 1), three = run(1, 3), other = run(2, 3);
  set_thread_count(threads);
  expect_equal(one.draws, three.draws);
  expect_equal(one.statistics.energy, three.statistics.energy);
  CHECK(any(one.draws != other.draws).item<bool>());
  CHECK(any(one.draws[0] != one.draws[1]).item<bool>());
}

TEST_CASE("thinning keeps the last of each few transitions") {
  const auto run = [](int64_t draws, int64_t thinning) {
    random::seed(11);
    return nuts(standard_normal, zeros({2}), {.warmup = 50, .draws = draws, .thinning = thinning});
  };
  const auto every = run(30, 1), thinned = run(10, 3);
  expect_equal(thinned.draws, every.draws[{Slice(), Slice(2, {}, 3)}]);
  expect_equal(sum(thinned.statistics.leapfrog_steps, 1), sum(every.statistics.leapfrog_steps, 1));
}

TEST_CASE("a user's exception reaches the caller") {
  struct Mine {};
  int calls = 0;
  const auto tiring = [&](const Tensor& x) { return ++calls < 50 ? standard_normal(x) : throw Mine(); };
  CHECK_THROWS_AS(nuts(tiring, zeros({2}), {.eager = true}), Mine);
  CHECK_THROWS_AS(nuts(tiring, zeros({2})), Mine);

  // This one is thrown by a kernel, on a chain's thread.
  const Tensor table = zeros({2});
  const auto indexing = [&](const Tensor& x) { return standard_normal(x) + table[abs(x).astype(DType::i64)]; };
  expect_error([&] { nuts(indexing, tensor(0.0)); }, {"out of"});
}

TEST_CASE("bad input to a sampler is an error") {
  const Tensor x = zeros({2});
  const auto refuses = [&](const SamplerOptions& options, std::string_view part) {
    expect_error([&] { nuts(standard_normal, x, options); }, {"nuts", part});
  };
  refuses({.chains = 0}, "chains is 0");
  refuses({.warmup = -1}, "warmup is -1");
  refuses({.draws = 0}, "draws is 0");
  refuses({.thinning = 0}, "thinning is 0");
  refuses({.names = {"a", "b"}}, "2 names for 1 tensors");
  refuses({.constraints = {{"y", Bijector::positive()}}}, "the names are: x");
  refuses({.constraints = {{"x", Bijector::positive()}}}, "'x' is not strictly inside its constraint");
  refuses({.jitter = NAN}, "jitter is nan");
  refuses({.target_acceptance = 1}, "target_acceptance is 1");
  refuses({.step_size = 0}, "step_size is 0");
  refuses({.max_tree_depth = 64}, "max_tree_depth is 64");
  refuses({.chains_per_batch = 0}, "chains_per_batch is 0");
  expect_error([&] { hmc(standard_normal, x, {.leapfrog_steps = 0}); }, {"hmc", "leapfrog_steps is 0"});

  expect_error([] { nuts(standard_normal, arange(2)); }, {"i64[2]", "f32 or f64"});
  expect_error([] { nuts(standard_normal, zeros({0})); }, {"no elements"});
  expect_error([] { nuts(standard_normal, Tensor()); }, {"'x' is undefined"});
  expect_error([] { nuts(standard_normal, tensor(NAN)); }, {"'x' is not finite"});
  expect_error([&] { trace([](const Tensor& y) { return nuts(standard_normal, y).draws; })(x); }, {"inside trace"});

  using Density = Tensor (*)(const Tensor&);
  const auto rejects = [&](Density density, std::string_view part) {
    expect_error([&] { nuts(density, x); }, {"nuts", part});
  };
  rejects([](const Tensor& y) { return -square(y); }, "is f32[2], but must be one");
  rejects([](const Tensor& y) { return sum(log(y)); }, "-inf at the start");
  rejects([](const Tensor& y) { return sum(log(y - 1)); }, "nan at the start");
  rejects([](const Tensor& y) { return -sum(sqrt(y)); }, "the gradient for 'x' is not finite");
  rejects([](const Tensor& y) { return 0 * sum(y); }, "improper");
  rejects([](const Tensor& y) { return standard_normal(y + random::normal({2})); }, "random numbers");
}

}  // namespace
}  // namespace reel::prob
