// Langevin dynamics, on the mean of Gaussian data, whose posterior is known.
#include "reel/optim/sgld.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "reel/graph/trace.h"
#include "reel/ops/gather.h"
#include "reel/prob/continuous.h"
#include "reel/prob/terms.h"
#include "reel/state.h"
#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;

TEST_CASE("SGLD samples a Gaussian posterior from batches") {
  const bool precondition = GENERATE(false, true);
  const double temperature = GENERATE(1.0, 0.25);
  constexpr int64_t size = 40, chains = 200;
  random::seed(1);
  const Tensor data = 2 + random::normal({size, 1});
  const Variable centre(zeros({chains}));
  optim::SGLD optimizer({centre}, {.learning_rate = precondition ? 1e-4 : 5e-4,
                                   .data_size = size,
                                   .burn_in = 100,
                                   .temperature = temperature,
                                   .precondition = precondition,
                                   .preconditioner_decay = 0.999});
  const auto step = trace([&] {
    optimizer.minimize([&] {
      const Tensor batch = take(data, random::integers({20}, 0, size), 0);
      return -sum(mean(prob::Normal(centre, 1).log_prob(batch), 0) + prob::Normal(0, 0.5).log_prob(centre) / size);
    });
    return centre.value();
  });
  for (int i = 0; i < 6000; ++i) step();

  // The precisions add: 1 for each point, and 4 for the prior.
  const Tensor expected = sum(data) / (size + 4);
  constexpr int steps = 6000;
  Tensor total = zeros({chains}), squares = total;
  for (int i = 0; i < steps; ++i) {
    const Tensor distance = step() - expected;
    total += distance;
    squares += square(distance);
  }
  CHECK(std::abs(mean(total).item<double>() / steps) < 0.02);
  expect_close(mean(squares) / steps, tensor(temperature / (size + 4)), Tolerance{0.1});
}

TEST_CASE("SGLD's burn-in has no noise, and follows the paper's formula") {
  const Variable x(tensor(3.0, DType::f64));
  optim::SGLD optimizer({x}, {.learning_rate = 0.1, .data_size = 4, .burn_in = 1, .preconditioner_decay = 0.5});
  optimizer.apply_gradients({tensor(7.0, DType::f64)});
  const Tensor descended = tensor(3 - 0.1 / 2 * 4 * 7 / (5 + 1e-5), DType::f64);
  expect_close(x, descended);
  optimizer.apply_gradients({tensor(0.0, DType::f64)});
  CHECK((x != descended).item<bool>());
}

TEST_CASE("SGLD goes on from its saved state, in a graph as in eager code") {
  const Variable x(ones({3})), y(ones({3}));
  optim::SGLD first({x}, {.burn_in = 4}), second({y}, {.burn_in = 4});
  const auto step = [](optim::SGLD& optimizer) {
    return optimizer.minimize([&] { return sum(square(optimizer.parameters()[0])); });
  };
  for (int i = 0; i < 3; ++i) step(first);
  restore(second.state(), values_of(first.state()));
  y.assign(x);
  random::seed(1);
  for (int i = 0; i < 3; ++i) step(first);
  random::seed(1);
  const auto traced = trace([&] { return step(second); });
  for (int i = 0; i < 3; ++i) traced();
  expect_close(y, x);
  expect_error([&] { optim::SGLD({x}, {.data_size = 0}); }, {"SGLD: data_size is 0"});
  expect_error([&] { optim::SGLD({x}, {.temperature = -1}); }, {"temperature"});
}
