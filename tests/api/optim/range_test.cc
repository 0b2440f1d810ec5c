// Gradients at the ends of their dtype's range, and batches that overflow. The expected values are worked out on paper.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "reel/reel.h"
#include "tests/api/optim/problem.h"

namespace reel::testing {
namespace {

using namespace optim;

TEST_CASE("clipping and the norm hold for gradients whose squares leave the range") {
  const struct {
    DType dtype;
    double unit, limit;
  } cases[] = {{DType::f32, 1e19, 1},    {DType::f32, 6e37, 1e-6},    {DType::f32, 1e-30, 1e-30},
               {DType::f32, 1e-7, 1e-7}, {DType::bf16, 0x1p100, 1},   {DType::f16, 0x1p-20, 0x1p-19 * 1.25},
               {DType::f64, 1e200, 1},   {DType::f64, 1e-200, 1e-200}};
  const bool traced = GENERATE(false, true);
  for (const auto& [dtype, unit, limit] : cases) {
    CAPTURE(traced, unit, limit);
    std::function measure_and_clip = [limit](const Gradients& given) {
      return std::pair{global_norm(given), concat(clip_grad_norm(given, limit))};
    };
    if (traced) measure_and_clip = trace(measure_and_clip);
    const auto [norm, clipped] =
        measure_and_clip({tensor({3 * unit}, dtype), tensor({0.0}, dtype), tensor({-4 * unit}, dtype)});
    expect_close(norm, tensor(5 * unit, compute_dtype(dtype)), Tolerance{.relative = 1e-6});
    expect_close(clipped, tensor({0.6 * limit, 0.0, -0.8 * limit}, dtype), Tolerance{.relative = 2e-5});
  }
}

TEST_CASE("clipping holds beyond the largest norm of f32, and leaves a tiny gradient within its limit alone") {
  expect_close(clip_grad_norm({full({4}, 3e38)}, 1)[0], full({4}, 0.5));
  expect_equal(clip_grad_norm({tensor({3e-7, 4e-7})}, 1e-6)[0], tensor({3e-7, 4e-7}));
  expect_equal(clip_grad_norm({zeros({2})}, 0)[0], zeros({2}));
  expect_equal(global_norm({tensor({1.0F, INFINITY})}), tensor(INFINITY));
  expect_equal(global_norm({tensor({1.0F, NAN}), ones({1})}), tensor(NAN));
}

TEST_CASE("L-BFGS descends a slope whose square overflows") {
  const Variable x(tensor({3.0, -4.0}));
  LBFGS({x}, {.line_search = GENERATE(LineSearch::none, LineSearch::strong_wolfe)}).minimize([&] {
    return 1e20 * sum(square(x));
  });
  expect_close(x, zeros({2}), Tolerance{.absolute = 1e-4});
}

TEST_CASE("loss scaling trains an f16 parameter whose gradient f16 cannot hold") {
  const bool traced = GENERATE(false, true);
  const int batches = GENERATE(1, 2);
  const Variable w(zeros({40}, DType::f16));
  Adam optimizer({w}, {.learning_rate = 0.01, .eps = 1e-12});
  optimizer.set_accumulation(batches);
  optimizer.add_gradient_transform(clip_grad_norm(1));
  const LossScaler scaler;
  std::function step = [&] { return scaler.minimize(optimizer, [&] { return sum(w).astype(DType::f32) * 1e-8; }); };
  if (traced) step = trace(step);
  for (int i = 0; i < 5 * batches; ++i) step();
  expect_close(w, full({40}, -0.05, DType::f16), Tolerance{.relative = 2e-3});
}

TEST_CASE("Adam's weight decay does not underflow in f16") {
  const Variable w(full({2}, 0x1p-4, DType::f16));
  Adam({w}, {.learning_rate = 0x1p-5, .eps = 1e-20, .weight_decay = 1e-8}).apply_gradients({zeros({2}, DType::f16)});
  expect_equal(w, full({2}, 0x1p-5, DType::f16));
}

struct NormedTraining {
  explicit NormedTraining(bool traced) {
    step = [this](const Tensor& x) {
      return scaler.minimize(optimizer, [&] {
        seen.assign_add(sum(x));
        const Autocast autocast(DType::f16);
        return mean(square(model(x) - 0.5));
      });
    };
    if (traced) step = trace(step);
  }
  NamedVariables state() const { return joined_state({model.state(), optimizer.state(), {{"seen", seen}}}); }

  nn::Sequential model{nn::Linear(2, 3), nn::BatchNorm1d(3), nn::Linear(3, 1)};
  Variable seen{tensor(0.0), {.trainable = false}};
  AdamW optimizer{model.parameters()};
  LossScaler scaler{{.init_scale = 8}};
  std::function<Tensor(const Tensor&)> step;
};

TEST_CASE("a batch that the loss scaler skips changes nothing but the scale") {
  const NormedTraining training(GENERATE(false, true));
  const Tensor x = tensor({{1.0, 2.0}, {-1.0, 0.5}, {3.0, 0.0}});
  training.step(x);
  const StateDict before = values_of(training.state());
  training.step(x * 1e6);
  CHECK(training.scaler.scale() == 4);
  for (const auto& [name, variable] : training.state()) {
    CAPTURE(name);
    expect_equal(variable, before.at(name));
  }
  training.step(x);
  expect_equal(training.model.state_dict().at("1.num_batches_tracked"), tensor(2));
  expect_equal(training.seen, tensor(11.0));
}

TEST_CASE("after a skipped batch, the loss draws new random numbers") {
  const Variable w(tensor(1.0));
  SGD optimizer({w});
  const LossScaler scaler;
  const auto step = [&] { return scaler.minimize(optimizer, [&] { return w * 1e38 * random::uniform({}); }); };
  CHECK((step() != step()).item<bool>());
  CHECK(optimizer.step_count() == 0);
}

}  // namespace
}  // namespace reel::testing
