// Several ranks with a GPU each. The cases hold for any number of ranks.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "reel/distributed/distributed.h"
#include "reel/reel.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

TEST_CASE("a bad label on one rank changes nothing on any rank, and all go on together", "[ranks]") {
  const Variable logits(zeros({1, 2}));
  auto optimizer = distributed::data_parallel(optim::SGD({logits}, {.learning_rate = 1}), {.exchange_alone = true});
  std::function step = [&](const Tensor& label) {
    optimizer.minimize([&] { return nn::cross_entropy(logits, label); });
  };
  if (GENERATE(false, true)) step = trace(step);
  const bool is_faulty = distributed::rank() == distributed::world_size() - 1;
  for (int call = 0; call < 4; ++call) {
    logits.assign(zeros({1, 2}));
    const Tensor generator = random::state().value() + 0;
    expect_error([&] { step(tensor({is_faulty ? 2 : 0})); }, {is_faulty ? "label 2" : "another rank"});
    expect_equal(logits, zeros({1, 2}));
    expect_equal(random::state().value()[0], generator[0]);
    CHECK(optimizer.step_count() == call);
    step(tensor({0}));
    expect_close(logits, tensor({{0.5, -0.5}}));
    expect_equal(random::state(), distributed::broadcast(random::state()));
  }
}

// The first rank's replay is one launch, and it must not wait for the other ranks to reach its last collective.
TEST_CASE("a replayed step pairs with an eager one that waits between its collectives", "[ranks]") {
  const auto twice = trace([](const Tensor& x) { return distributed::all_reduce(distributed::all_reduce(x)); });
  const double size = distributed::world_size();
  for (int call = 0; call < 4; ++call) {
    Tensor x = ones({3});
    if (distributed::rank() == 0 || call < 2) {
      x = twice(x);
    } else {
      x = distributed::all_reduce(x);
      synchronize();
      x = distributed::all_reduce(x);
    }
    expect_equal(x, full({3}, size * size));
  }
}

}  // namespace
}  // namespace reel::testing
