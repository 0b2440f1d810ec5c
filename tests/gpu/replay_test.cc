// CUDA graphs. A function's first call launches its kernels one by one, and later ones are captured, so each test calls
// several times.
#include <catch2/catch_test_macros.hpp>

#include "reel/reel.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

TEST_CASE("results that are kept, and arguments that move, stay right") {
  const Variable total(zeros({3}));
  const auto f = trace([&](const Tensor& x, const Tensor& /*unused*/) {
    total.assign_add(x);
    return total * 2;
  });
  std::vector<Tensor> arguments, results, snapshots;
  for (int call = 1; call <= 100; ++call) {
    results.push_back(f(arguments.emplace_back(full({3}, 1.0 * call)), ones({2}, DType::f32, Device::cpu())));
    if (call == 3 || call > 80) snapshots.push_back(total);  // The Variable has to move away from each.
  }
  const auto sum_to = [](int n) { return full({3}, n * (n + 1) / 2.0); };
  for (int call = 1; call <= 100; ++call) expect_equal(results[call - 1], sum_to(call) * 2);
  for (int i = 0; i <= 20; ++i) expect_equal(snapshots[i], sum_to(i == 0 ? 3 : 80 + i));
}

TEST_CASE("CUDA graphs follow their shared working memory as it grows and is released") {
  const auto f = trace([](const Tensor& x) { return sum(matmul(x, transpose(x)), 1); });
  std::vector<Tensor> arguments, results;  // These are kept, so that each call has new addresses.
  for (const int64_t largest : {40, 80, 80}) {
    for (int call = 0; call < 10; ++call) {
      const int64_t rows = call % 2 == 0 ? largest : 36;
      results.push_back(f(arguments.emplace_back(full({rows, 1}, 1.0 * call))));
    }
    if (largest == 80) memory::release_cache();
    arguments.push_back(full({80, 80}, -1.0));  // It may take the memory that was released.
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const int64_t rows = results[i].size(), call = static_cast<int64_t>(i % 10);
    expect_equal(results[i], full({rows}, call * call * rows, DType::f32));
  }
  expect_equal(arguments.back(), full({80, 80}, -1.0));
}

TEST_CASE("a replay draws anew, and follows the learning rate and the step count") {
  const auto train = [](bool traced) {
    random::seed(4);
    const Variable w(ones({50}));
    optim::AdamW optimizer({w});
    std::function<Tensor()> step = [&] { return optimizer.minimize([&] { return sum(square(dropout(w, 0.5))); }); };
    if (traced) step = trace(step);
    for (int call = 1; call <= 8; ++call) {
      optimizer.set_learning_rate(0.1 / call);
      step();
    }
    return w.value();
  };
  const Tensor replayed = train(true);
  const DeviceScope scope(Device::cpu());
  expect_close(replayed, train(false));
}

TEST_CASE("nested control flow decides anew in each replay") {
  using Pair = std::pair<Tensor, Tensor>;
  const auto collatz_steps = trace([](const Tensor& start) {
    const auto next = [](const Pair& at) {
      const Tensor& n = at.first;
      return Pair{cond(n % 2 == 0, [&] { return floor_divide(n, 2); }, [&] { return 3 * n + 1; }), at.second + 1};
    };
    return while_loop([](const Pair& at) { return at.first != 1; }, next, Pair{start, tensor(0)}).second;
  });
  for (const auto& [start, steps] : {std::pair{6, 8}, {7, 16}, {1, 0}, {27, 111}, {2, 1}}) {
    expect_equal(collatz_steps(tensor(start)), tensor(steps));
  }
}

TEST_CASE("the gradient of a while loop, which no CUDA graph can hold, is right in every call") {
  const auto slope = trace([](const Tensor& x) {
    GradientTape tape;
    tape.watch(x);
    const auto squares = [&] {
      return while_loop([](const Tensor& y) { return y < 10; }, [](const Tensor& y) { return y * y; }, x);
    };
    return tape.gradient(cond(x > 1, squares, [&] { return -x; }), x);
  });
  for (const auto& [x, expected] : {std::pair{2.0, 32.0}, {4.0, 8.0}, {0.0, -1.0}, {11.0, 1.0}, {3.0, 108.0}}) {
    expect_close(slope(tensor(x)), tensor(expected));
  }
}

}  // namespace
}  // namespace reel::testing
