#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <thread>

#include "reel/reel.h"
#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;

namespace {

using Function = std::function<Tensor(const Tensor&)>;

constexpr int root_line = __LINE__ + 1;
Tensor root(const Tensor& x) { return 2 * sqrt(x); }

// The guard stops `action` at the sqrt in `root`.
void expect_stop_at_root(const std::function<void()>& action, bool in_gradient) {
  try {
    action();
    FAIL("the guard let it pass");
  } catch (const debug::NonFinite& error) {
    INFO(error.what());
    CHECK(error.source().op == "sqrt");
    CHECK(error.source().in_gradient == in_gradient);
    CHECK(error.source().file.ends_with("nan_guard_test.cc"));
    CHECK(error.source().line == root_line);
  }
}

}  // namespace

TEST_CASE("the guard names the op, its inputs' shapes and ranges, and the line") {
  const debug::NanGuard guard;
  expect_error([] { root(tensor({{4.0, -1.5}, {-1.0, 9.0}})); },
               {"NaN guard: sqrt made a NaN", "input 0: f32[2, 2] from -1.5 to 9",
                "result:  f32[2, 2] from 2 to 3, with 2 NaN", "nan_guard_test.cc:" + std::to_string(root_line)});
  expect_error([] { tensor({1.0, -1.0}) / 0; }, {"divide made an infinity", "equal to 0", "with 1 inf, with 1 -inf"});
  expect_error([] { tensor(1e5).astype(DType::f16); }, {"astype made an infinity"});
  expect_error([] { tensor(INFINITY) - INFINITY; }, {"subtract made a NaN"});
  expect_error([] { tensor({1.0, NAN}) + 1; }, {"add was given a NaN", "came with the data"});
  // An op that is decomposed is one op, and a temporary is not overwritten before it is described.
  expect_error([] { exp(full({1000}, 50.0) * 2); }, {"exp made an infinity", "equal to 100"});
  const Tensor image = full({1, 1, 2, 2}, 1e200, DType::f64);
  expect_error([&] { conv2d(image, image); }, {"conv2d made an infinity"});
}

TEST_CASE("the guard finds the forward line through gradients, graphs, control flow and transforms") {
  const auto inside = [](const Function& f) { return Function([f](const Tensor& x) { return sum(f(x * 1)); }); };
  const std::vector<Function> wrapped{
      inside(root),
      inside(trace(root)),
      inside(vmap(root)),
      inside(checkpoint(root)),
      inside([](const Tensor& x) { return cond(sum(x) < 100, [&] { return root(x); }, [&] { return x; }); }),
      inside([](const Tensor& x) {
        return scan([](const Tensor& total, const Tensor& row) { return std::pair{total + root(row), row}; },
                    tensor(0.0), x)
            .first;
      }),
      inside([](const Tensor& x) {
        using Carry = std::pair<Tensor, Tensor>;
        return while_loop([](const Carry& c) { return c.first < 2; },
                          [](const Carry& c) { return Carry{c.first + 1, root(c.second)}; }, Carry{tensor(0), x})
            .second;
      }),
  };
  const debug::NanGuard guard;
  for (size_t i = 0; i < wrapped.size(); ++i) {
    CAPTURE(i);
    const Function &f = wrapped[i], slope = grad(f);
    for (const Function& forward : {f, Function(trace(f))})
      expect_stop_at_root([&] { forward(tensor({1.0, -1.0})); }, false);
    for (const Function& backward : {slope, Function(trace(slope))}) {
      expect_stop_at_root([&] { backward(tensor({1.0, 0.0})); }, true);
      CHECK(all(backward(tensor({1.0, 4.0})) > 0).item<bool>());
    }
  }
}

TEST_CASE("a step that the guard stops changes no parameter, and the next one works") {
  const bool traced = GENERATE(false, true);
  const Variable w(tensor({1.0, 4.0}));
  optim::AdamW optimizer({w}, {.learning_rate = 0.5, .weight_decay = 0});
  Function step = [&](const Tensor& x) { return optimizer.minimize([&] { return sum(root(w * x)); }); };
  if (traced) step = trace(step);
  const debug::NanGuard guard;
  expect_stop_at_root([&] { step(tensor({1.0, 0.0})); }, true);
  expect_equal(w, tensor({1.0, 4.0}));
  CHECK(optimizer.step_count() == 0);
  step(tensor({1.0, 1.0}));
  expect_close(w, tensor({0.5, 3.5}));
}

TEST_CASE("a function that was traced before the guard is traced once more, and is compiled again after it") {
  const auto traced = trace(root);
  const Tensor bad = tensor({-1.0});
  CHECK(isnan(traced(bad)).item<bool>());
  {
    const debug::NanGuard guard;
    for (int i = 0; i < 2; ++i) expect_stop_at_root([&] { traced(bad); }, false);
    CHECK(traced.retrace_reason() == "the NaN guard was switched on");
  }
  CHECK(isnan(traced(bad)).item<bool>());
  CHECK(traced.trace_count() == 2);
}

TEST_CASE("the guard holds on every thread, until the last one ends") {
  std::optional<debug::NanGuard> first(std::in_place), second(std::in_place);
  const auto is_stopped = [] {
    bool stopped = false;
    std::thread([&] {
      try {
        root(tensor(-1.0));
      } catch (const debug::NonFinite&) {
        stopped = true;
      }
    }).join();
    return stopped;
  };
  first.reset();
  CHECK(is_stopped());
  second.reset();
  CHECK_FALSE(is_stopped());
}

TEST_CASE("a pause lets its ops pass, in their gradients and in a graph too") {
  const Function paused = [](const Tensor& x) {
    const debug::NanGuard::Pause pause;
    return sum(where(x > 0, sqrt(x), 0));
  };
  const Function both = [&](const Tensor& x) { return paused(x) + sum(root(x + 2)); };
  const debug::NanGuard guard;
  for (const Function& f : {both, Function(trace(both))}) {
    expect_close(f(tensor({-1.0, 2.0})), tensor(std::sqrt(2) + 6));
    expect_stop_at_root([&] { f(tensor({-3.0, 2.0})); }, false);
  }
  CHECK(any(isnan(trace(grad(paused))(tensor({-1.0})))).item<bool>());
}

TEST_CASE("the guard lets pass what is right as it is") {
  const debug::NanGuard guard;
  const auto slope = [](const Function& f, const Tensor& x) { return grad(f)(x); };
  const Tensor scores = where(tensor({true, false}), tensor({1.0, 2.0}), -INFINITY);
  expect_equal(softmax(scores * 2, 0), tensor({1.0, 0.0}));
  expect_equal(where(isnan(tensor({NAN, 1.0})), 0, tensor({NAN, 1.0})), tensor({0.0, 1.0}));
  expect_close(slope([](const Tensor& x) { return sum(pow(x, tensor({0.0, 1.0, 2.0}))); }, tensor(0.0)), tensor(1.0));
  expect_equal(slope([](const Tensor& x) { return linalg::norm(x); }, zeros({3})), zeros({3}));
  expect_equal(slope([](const Tensor& x) { return stddev(x); }, full({3}, 2.0)), zeros({3}));
  expect_equal(slope([](const Tensor& x) { return logsumexp(x); }, scores), tensor({1.0, 0.0}));
  expect_equal(slope([](const Tensor& x) { return logsumexp(x); }, full({2}, -INFINITY)), zeros({2}));
  expect_equal(slope([](const Tensor& x) { return prod(x); }, tensor({3.0, 0.0, 5.0})), tensor({0.0, 15.0, 0.0}));
  expect_equal(slope([](const Tensor& x) { return sum(xlogy(zeros({2}), x)); }, zeros({2})), zeros({2}));
  const auto blind = [](const Tensor& x) {
    return sum(scaled_dot_product_attention(x, x, x, {.mask = tensor({{false, false}, {true, true}})}));
  };
  CHECK(all(isfinite(hessian(blind)(ones({2, 2})))).item<bool>());

  const Variable w(ones({2}));
  optim::SGD optimizer({w});
  const optim::LossScaler scaler;
  scaler.minimize(optimizer, [&] { return sum(w.value().astype(DType::f16) * 100).astype(DType::f32); });
  CHECK(scaler.scale() == 32768);
}

TEST_CASE("the guard lets pass what the library discards") {
  const debug::NanGuard guard;
  const Tensor gaps = tensor({NAN, 1.0}), sure = tensor({0.0, 1.0}), impossible = tensor(-INFINITY);
  expect_equal(where(isfinite(gaps), gaps, 0), sure);
  expect_equal(nn::binary_cross_entropy(sure, sure), tensor(0.0));
  expect_equal(grad([&](const Tensor& x) { return logaddexp(x, impossible); })(impossible), tensor(0.0));
  expect_equal(prob::kl_divergence(prob::StudentT(1), prob::Normal(0, 1)), tensor(INFINITY));
  const prob::MixtureSameFamily mixture(prob::Categorical({.probs = sure}), prob::StudentT(tensor({1.0, 4.0})));
  expect_close(mixture.variance(), tensor(2.0));

  // The first probe is at a negative number.
  const Variable x(tensor(0.5, DType::f64));
  optim::LBFGS optimizer({x}, {.line_search = optim::LineSearch::strong_wolfe});
  optimizer.minimize([&] { return 4 * x - log(x); });
  expect_close(x, tensor(0.25, DType::f64), Tolerance{.absolute = 1e-4});
}
