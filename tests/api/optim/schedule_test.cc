// Schedules, and what changes the rates of an optimizer's groups.
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "reel/graph/trace.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/slicing.h"
#include "reel/optim/plateau.h"
#include "reel/optim/sgd.h"
#include "tests/api/optim/problem.h"

namespace reel::testing {
namespace {

using namespace optim;

// A step from 0 with the gradient -1 lands on the rate.
struct TwoRates {
  TwoRates() = default;
  TwoRates(const TwoRates&) = delete;
  TwoRates& operator=(const TwoRates&) = delete;

  Variable a{tensor(0, DType::f64)}, b{tensor(0, DType::f64)};
  SGD optimizer{{{{a}, {.learning_rate = 1}}, {{b}, {.learning_rate = 0.1}}}};
  std::function<Tensor()> rates_used = [this] {
    for (const Variable& each : {a, b}) each.assign(zeros_like(each));
    optimizer.minimize([&] { return -a - b; });
    return stack({a, b});
  };
};

void expect_factors(const std::string& name, const Schedule& schedule) {
  INFO(name);
  TwoRates eager, traced;
  eager.optimizer.set_schedule(schedule);
  traced.optimizer.set_schedule(schedule);
  const auto replay = trace(traced.rates_used);
  std::vector<double> factors, announced;
  std::vector<Tensor> eager_rates, traced_rates;
  for (int64_t step = 0; step < 20; ++step) {
    factors.push_back(schedule(step));
    announced.push_back(traced.optimizer.scheduled_learning_rate(1));
    eager_rates.push_back(eager.rates_used());
    traced_rates.push_back(replay());
  }
  const Tensor expected = from_pytorch(name);
  expect_close(from_vector(factors), expected, like_pytorch);
  expect_close(from_vector(announced), expected * 0.1, like_pytorch);
  expect_close(stack(eager_rates, 1), stack({expected, expected * 0.1}), like_pytorch);
  expect_close(stack(traced_rates, 1), stack({expected, expected * 0.1}), like_pytorch);
  CHECK(replay.trace_count() == 1);
}

TEST_CASE("schedules follow PyTorch's in every group") {
  expect_factors("cosine", cosine_decay(19, 0.1));
  expect_factors("linear", linear_decay(12, 0.2));
  expect_factors("exponential", exponential_decay(0.9));
  expect_factors("step", step_decay(6, 0.5));
  expect_factors("multi-step", multi_step_decay({11, 3, 11}));
  expect_factors("warm-up", warmup(7, {}, 0.1));
  expect_factors("warm cosine", warmup(4, cosine_decay(16)));
  expect_factors("transformer", warmup(4, inverse_sqrt_decay(4), 0));
  expect_factors("one cycle", one_cycle(20));
  expect_factors("one early cycle", one_cycle(20, {.pct_start = 0.13, .div_factor = 4, .final_div_factor = 10}));
}

TEST_CASE("a schedule stays at its end, and a phase may have no steps") {
  CHECK(cosine_decay(5, 0.25)(1000) == 0.25);
  CHECK(one_cycle(20, {.div_factor = 2, .final_div_factor = 4})(1000) == 0.125);
  CHECK(warmup(0, linear_decay(4), 0)(0) == 1);
  CHECK(warmup(0, linear_decay(4))(1) == 0.75);
  CHECK(one_cycle(10, {.pct_start = 0.1})(0) == 1);
}

TEST_CASE_METHOD(TwoRates, "a traced step follows new rates as it is, and a new schedule with a new graph") {
  const auto replay = trace(rates_used);
  expect_equal(replay(), tensor({1.0, 0.1}, DType::f64));
  optimizer.set_learning_rate(3, 1);
  expect_equal(replay(), tensor({1, 3}, DType::f64));
  CHECK(replay.trace_count() == 1);
  optimizer.set_schedule(Schedule([](const Tensor& step) { return 1 / step; }));
  expect_equal(replay(), tensor({0.5, 1.5}, DType::f64));
  optimizer.set_learning_rate(6);
  expect_close(replay(), tensor({2, 2}, DType::f64));
  CHECK(optimizer.learning_rate(1) == 6);
  CHECK(replay.trace_count() == 2);
  expect_error([&] { optimizer.set_learning_rate(1, 2); }, {"SGD", "no group 2"});
}

// Each metric goes to a new object, which is restored from the last.
void expect_plateau(const std::string& name, const ReduceOnPlateauOptions& options) {
  TwoRates two;
  StateDict saved = values_of(ReduceOnPlateau(options).state());
  std::vector<double> rates;
  for (const double metric :
       std::vector<double>{5, 4, 4, 3.9, 4.1, 3, 3.2, 2.95, NAN, 3, 5.2, 6, 2, 2, 2, 2, 6.1, 2, 2, 2}) {
    const ReduceOnPlateau plateau(options);
    restore(plateau.state(), saved);
    const double before = two.optimizer.learning_rate();
    const bool fell = plateau.step(two.optimizer, metric);
    CHECK(fell == (two.optimizer.learning_rate() < before));
    saved = values_of(plateau.state());
    rates.insert(rates.end(), {two.optimizer.learning_rate(0), two.optimizer.learning_rate(1)});
  }
  expect_close(from_vector(rates), from_pytorch(name), like_pytorch);
}

TEST_CASE("ReduceOnPlateau follows PyTorch") {
  expect_plateau("plateau",
                 {.factor = 0.5, .patience = 1, .threshold = 0.03, .cooldown = 2, .min_learning_rate = 0.02});
  expect_plateau("plateau of a score",
                 {.maximize = true, .patience = 2, .threshold = 0.3, .relative = false, .eps = 0.001});
}

TEST_CASE_METHOD(TwoRates, "a negative metric that stays the same is a plateau") {
  const ReduceOnPlateau plateau({.patience = 0});
  CHECK_FALSE(plateau.step(optimizer, -1));
  CHECK(plateau.step(optimizer, -1));
}

TEST_CASE("schedules check their options") {
  expect_error([] { cosine_decay(0); }, {"cosine_decay", "steps"});
  expect_error([] { linear_decay(5, -1); }, {"linear_decay", "final_factor"});
  expect_error([] { exponential_decay(NAN); }, {"exponential_decay", "gamma"});
  expect_error([] { step_decay(0); }, {"step_decay", "step_size"});
  expect_error([] { multi_step_decay({-1}); }, {"multi_step_decay", "milestone"});
  expect_error([] { inverse_sqrt_decay(0); }, {"inverse_sqrt_decay", "timescale"});
  expect_error([] { warmup(-1); }, {"warmup", "steps"});
  expect_error([] { one_cycle(10, {.pct_start = 30}); }, {"one_cycle", "pct_start"});
  expect_error([] { Schedule()(-1); }, {"Schedule", "step"});
  expect_error([] { Schedule([](const Tensor&) { return ones({2}); })(0); }, {"Schedule", "f32[2]"});
  expect_error([] { ReduceOnPlateau({.factor = 1}); }, {"ReduceOnPlateau", "factor"});
}

}  // namespace
}  // namespace reel::testing
