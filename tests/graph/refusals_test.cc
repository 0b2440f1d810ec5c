// Programs that a graph could not run as eager code does are refused, and those near them work.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <map>
#include <optional>
#include <set>
#include <thread>

#include "tests/graph/side_by_side.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

static_assert(!tree::Plain<nn::Linear> && !tree::Struct<nn::Linear>, "a model must not pass for its own gradient");

TEST_CASE("a plain value in a carry or a result must not change") {
  using Carry = std::pair<Tensor, int>;
  const auto count = [](const Carry& carry) { return Carry{carry.first + 1, carry.second + 1}; };
  expect_error([&] { while_loop([](const Carry& carry) { return carry.first < 3; }, count, Carry{tensor(0), 0}); },
               {"while_loop", "plain values"});
  expect_error(
      [&] {
        scan([&](const Carry& carry, const Tensor& x) { return std::pair{count(carry), x}; }, Carry{tensor(0), 0},
             arange(3));
      },
      {"scan", "plain values"});

  using Named = std::map<std::string, Tensor>;
  const auto choose = trace(
      [](const Tensor& x) { return cond(x > 0, [&] { return Named{{"a", x}}; }, [&] { return Named{{"b", x}}; }); });
  expect_error([&] { choose(tensor(1.0)); }, {"cond", "keys"});
}

TEST_CASE("a tape cannot work on the ops of a body that is traced inside it") {
  const auto in_branch = [](auto use) {
    trace([&](const Tensor& x) {
      GradientTape tape;
      tape.watch(x);
      return cond(x > 0, [&] { return use(tape, x); }, [&] { return x; });
    })(tensor(3.0));
  };
  expect_error([&] { in_branch([](GradientTape& tape, const Tensor& x) { return tape.gradient(x * x, x); }); },
               {"gradient", "construct it inside"});
  expect_error(
      [&] {
        in_branch([](GradientTape& tape, const Tensor& x) {
          const auto paused = tape.pause();
          return x * x;
        });
      },
      {"pause", "construct it inside"});
}

TEST_CASE("a branch may take the gradient of what a tape recorded before it") {
  const auto slope = trace([](const Tensor& x) {
    GradientTape tape;
    tape.watch(x);
    const Tensor y = x * x;
    return cond(isfinite(y), [&] { return tape.gradient(y, x); }, [&] { return zeros_like(x); });
  });
  CHECK(slope(tensor(3.0)).item<double>() == 6);
  CHECK(slope(tensor(1e30)).item<double>() == 0);
}

TEST_CASE("an optimizer that a failed first call constructed goes on working") {
  const Variable logits(zeros({1, 2}));
  std::optional<optim::SGD> optimizer;
  const auto step = trace([&](const Tensor& label) {
    if (!optimizer) optimizer.emplace(std::vector{logits}, optim::SGDOptions{.learning_rate = 1, .momentum = 0.9});
    optimizer->minimize([&] { return nn::cross_entropy(logits, label); });
  });
  expect_error([&] { step(tensor({7})); }, {"label 7"});
  step(tensor({0}));
  expect_close(logits, tensor({{0.5, -0.5}}));
}

TEST_CASE("threads with tapes lose no update and share no draw") {
  constexpr int calls = 500;
  const Variable traced_count(tensor(0)), eager_count(tensor(0));
  const auto draw = trace([&] {
    traced_count.assign_add(1);
    return random::uniform({}, DType::f64);
  });
  std::vector<double> draws[2];
  const auto work = [&](std::vector<double>& drawn) {
    const GradientTape tape;
    for (int i = 0; i < calls; ++i) {
      drawn.push_back(draw().item<double>());
      eager_count.assign_add(1);
    }
  };
  std::thread other([&] { work(draws[0]); });
  work(draws[1]);
  other.join();
  std::set<double> distinct(draws[0].begin(), draws[0].end());
  distinct.insert(draws[1].begin(), draws[1].end());
  CHECK(distinct.size() == size_t{2} * calls);
  CHECK(traced_count.value().item<int>() == 2 * calls);
  CHECK(eager_count.value().item<int>() == 2 * calls);
}

TEST_CASE("a norm cannot run out of memory in a replay, even for a large mean", "[cpu]") {
  const Variable count(tensor(0));
  const auto step = trace([&](const Tensor& x) {
    count.assign_add(1);
    return std::pair{count + 0, sum(layer_norm(x + count, {1024}))};
  });
  const Tensor x = reshape(arange(4096.0), {4, 1024}) + 1e6;
  step(x);
  const size_t limit = memory::set_limit(memory::stats().bytes_in_use);
  CHECK_NOTHROW(step(x));
  memory::set_limit(limit);
  CHECK(count.value().item<int>() == 2);
}

TEST_CASE("batch norm's results are a tree") {
  const BatchNormResult result = trace([](const Tensor& x) { return batch_norm(x); })(tensor({{1.0}, {3.0}}));
  expect_close(result.mean, tensor({2.0}));
}

TEST_CASE("reading a tensor while tracing is an error that points to control flow") {
  const Program branch = traced([](const List& x) { return x[0].item<double>() > 0 ? x : List{}; });
  expect_error([&] { branch({tensor(1.0)}); }, {"placeholder", "item()", "cond", "while_loop"});
}

TEST_CASE("a placeholder that escapes is an error wherever it is used") {
  Tensor escaped;
  traced([&](const List& x) { return List{escaped = x[0] + 1}; })({tensor({1.0})});
  expect_error([&] { escaped + 1; }, {"escaped"});
  expect_error([&] { escaped.item<double>(); }, {"escaped"});
  expect_error([&] { Variable(tensor({1.0})).assign(escaped); }, {"escaped"});
  expect_error([&] { traced([](const List& x) { return List{2 * concat(x)}; })({escaped}); }, {"escaped"});
  expect_error([&] { traced([&](const List& x) { return List{x[0] * escaped}; })({tensor(1.0)}); }, {"escaped"});

  const Program from_branch = traced([&](const List& x) {
    const auto leak = [&] { escaped = x[0] + 1; };
    cond(x[0], leak, leak);
    return List{escaped};
  });
  expect_error([&] { from_branch({tensor(1.0)}); }, {"escaped"});
}

}  // namespace
}  // namespace reel::testing
