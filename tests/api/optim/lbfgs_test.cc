// L-BFGS and its line search.
#include "reel/optim/lbfgs.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "reel/core/memory.h"
#include "reel/graph/trace.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/reduction.h"
#include "reel/ops/slicing.h"
#include "tests/api/optim/problem.h"

namespace reel::testing {
namespace {

using optim::LBFGS;
constexpr auto wolfe = optim::LineSearch::strong_wolfe;

Tensor ridge(const Problem& problem) {
  Tensor loss = problem.loss(problem.batch(0));
  for (const Variable& parameter : problem.parameters()) loss += 0.05 * sum(square(parameter - 0.5));
  return loss;
}

Tensor rosenbrock(const Problem& problem) {
  const Tensor x = problem.bias.value()[Slice(0, 3)], next = problem.bias.value()[Slice(1, 4)];
  return sum(100 * square(next - square(x)) + square(1 - x));
}

void expect_search(const std::string& name, Tensor (*loss)(const Problem&), const optim::LBFGSOptions& options) {
  INFO(name);
  const Problem problem;
  LBFGS optimizer(problem.parameters(), options);
  double evaluations = 0;
  const auto step = [&](const Tensor& /*rows*/) {
    return optimizer.minimize([&] {
      ++evaluations;
      return loss(problem);
    });
  };
  const Tensor losses = losses_of(problem, step, {});
  // Each move builds on differences of the last ones, which magnifies rounding more than other optimizers do.
  expect_close(concat({losses, problem.values(), tensor({evaluations}, DType::f64)}), from_pytorch(name),
               Tolerance{1e-7, 1e-9});
  CHECK(optimizer.step_count() == 20);
}

TEST_CASE("L-BFGS follows PyTorch, with as many evaluations") {
  expect_search("LBFGS", ridge, {});
  expect_search("LBFGS short", ridge, {.learning_rate = 0.3, .max_iter = 2, .max_eval = 5, .history_size = 3});
  expect_search("LBFGS wolfe", ridge, {.line_search = wolfe});
  expect_search("LBFGS wolfe timid", rosenbrock,
                {.learning_rate = 0.001, .max_iter = 1, .max_eval = 10, .history_size = 4, .line_search = wolfe});
  expect_search("LBFGS wolfe bold", rosenbrock,
                {.learning_rate = 30, .max_iter = 1, .max_eval = 10, .line_search = wolfe});
  expect_search("LBFGS wolfe hurried", rosenbrock, {.learning_rate = 3, .max_iter = 2, .line_search = wolfe});
}

TEST_CASE("the line search backs away from where the loss is NaN") {
  const Variable x(tensor(3.0));
  LBFGS optimizer({x}, {.learning_rate = 20, .max_eval = 100, .line_search = wolfe});
  optimizer.minimize([&] { return x - log(x); });
  expect_close(x, tensor(1.0), Tolerance{.absolute = 1e-3});
}

TEST_CASE("a restored L-BFGS goes on to the same bits, with a history that is full or not") {
  const optim::LBFGSOptions options{
      .max_iter = 3, .max_eval = 9, .history_size = GENERATE(2, 20), .line_search = wolfe};
  const Problem whole(DType::f32), resumed(DType::f32);
  LBFGS first(whole.parameters(), options), second(resumed.parameters(), options);
  const NamedVariables expected = joined_state({whole.state(), first.state()});
  const NamedVariables actual = joined_state({resumed.state(), second.state()});
  for (int step = 0; step < 4; ++step) {
    if (step == 2) restore(actual, values_of(expected));
    first.minimize([&] { return ridge(whole); });
    if (step >= 2) second.minimize([&] { return ridge(resumed); });
  }
  expect_same_bits(actual, expected);
}

TEST_CASE("L-BFGS's empty history takes the memory of one vector") {
  const Variable x(zeros({10'000}));
  const size_t before = memory::stats().bytes_in_use;
  const LBFGS optimizer({x});
  CHECK(memory::stats().bytes_in_use - before < 2 * x.spec().bytes());
}

TEST_CASE("L-BFGS leaves a frozen parameter alone, though its history has moved it") {
  const Variable a(tensor(4.0, DType::f64)), b(tensor({1.0F, 2.0F}));
  LBFGS optimizer({a, b}, {.max_iter = 2, .max_eval = 20, .line_search = wolfe});
  const auto loss = [&] { return pow(a, 4) + sum(square(b.value().astype(DType::f64) - a)); };
  optimizer.minimize(loss);
  a.freeze();
  const Tensor held = a;
  for (int step = 0; step < 10; ++step) optimizer.minimize(loss);
  expect_equal(a, held);
  expect_close(b, stack({held, held}).astype(DType::f32), Tolerance{.absolute = 1e-4});
  b.freeze();
  expect_error([&] { optimizer.minimize(loss); }, {"minimize", "frozen"});
}

TEST_CASE("L-BFGS says what it cannot do, and a step that fails changes nothing") {
  const Problem problem, untouched;
  LBFGS optimizer(problem.parameters());
  const auto loss = [&] { return ridge(problem); };
  expect_error([&] { trace([&] { return optimizer.minimize(loss); })(); }, {"LBFGS", "traced", "eagerly"});
  expect_error([&] { optimizer.apply_gradients(optimizer.loss_and_gradients(loss).gradients); }, {"LBFGS", "minimize"});
  expect_error([&] { optimizer.minimize([] { return tensor(1.0); }); }, {"minimize", "depends on none"});
  int evaluations = 0;
  expect_error([&] { optimizer.minimize([&] { return ++evaluations < 4 ? loss() : throw Error("gave up"); }); },
               {"gave up"});
  expect_same_bits(joined_state({problem.state(), optimizer.state()}),
                   joined_state({untouched.state(), LBFGS(untouched.parameters()).state()}));
  optimizer.set_accumulation(2);
  expect_error([&] { optimizer.minimize(loss); }, {"LBFGS", "accumulated"});
  expect_error([&] { LBFGS(problem.parameters(), {.history_size = 0}); }, {"LBFGS", "history_size"});
  expect_error([&] { LBFGS(problem.parameters(), {.max_iter = 0}); }, {"LBFGS", "max_iter"});
}

TEST_CASE("L-BFGS steps again once accumulation is switched off") {
  const Problem problem, plain;
  LBFGS optimizer(problem.parameters());
  optimizer.set_accumulation(2);
  optimizer.set_accumulation(1);
  optimizer.minimize([&] { return ridge(problem); });
  LBFGS(plain.parameters()).minimize([&] { return ridge(plain); });
  expect_same_bits(problem.state(), plain.state());
}

}  // namespace
}  // namespace reel::testing
