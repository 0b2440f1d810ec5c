// What all optimizers share. The literals are the results of torch.optim in PyTorch 2.14, in f64.
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "reel/reel.h"
#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;

namespace {

constexpr Tolerance ten_digits{.relative = 1e-9};

// Four steps down the sum of w^4 + w, from (1, -2, 0.5). The rows are alike, and make w too large for its header.
template <class Optimizer, class Options>
void expect_descent(const Options& options, const Literal& expected) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Variable w(broadcast_to(tensor({1.0, -2.0, 0.5}, dtype), {33, 3}));
    Optimizer optimizer({w}, options);
    for (int step = 0; step < 4; ++step) optimizer.minimize([&] { return sum(pow(w, 4) + w); });
    expect_close(w, broadcast_to(tensor(expected, dtype), {33, 3}),
                 dtype == DType::f64 ? ten_digits : tolerance_of(dtype));
  }
}

}  // namespace

TEST_CASE("SGD follows PyTorch") {
  const auto expect = expect_descent<optim::SGD, optim::SGDOptions>;
  expect({.learning_rate = 0.02}, {0.7025539216, -0.9956343361, 0.3890907946});
  expect({.learning_rate = 0.02, .momentum = 0.9}, {0.3144798776, 0.6280656732, 0.2481586676});
  expect({.learning_rate = 0.02, .momentum = 0.9, .nesterov = true}, {0.2232400326, 0.534552101, 0.1782152231});
  expect({.learning_rate = 0.02, .weight_decay = 0.1}, {0.6971686362, -0.9894181204, 0.3856995471});
  expect({.learning_rate = 0.02, .momentum = 0.9, .weight_decay = 0.1, .nesterov = true},
         {0.2093262232, 0.5523252814, 0.1689893844});
}

TEST_CASE("AdamW follows PyTorch") {
  const auto expect = expect_descent<optim::AdamW, optim::AdamWOptions>;
  expect({}, {0.9959606139, -1.99592042, 0.4959805169});
  expect({.learning_rate = 0.1, .betas = {0.5, 0.9}, .eps = 0.01, .weight_decay = 0.2},
         {0.5732389426, -1.487153201, 0.09355350062});
}

TEST_CASE("half-precision parameters keep their dtype, and their state does not underflow") {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    const Variable w(ones({2}, dtype));
    // Adam's first step is the rate, whatever the gradient. This one's square is below the range of f16.
    optim::AdamW({w}, {.learning_rate = 0.25, .weight_decay = 0}).apply_gradients({full({2}, 1e-4, dtype)});
    expect_close(w, full({2}, 0.75, dtype));
    optim::SGD({w}, {.learning_rate = 0.25, .momentum = 0.5}).apply_gradients({ones({2}, dtype)});
    expect_close(w, full({2}, 0.5, dtype));
    // So are the first steps of these three.
    const optim::Gradients tiny{full({2}, 1e-4, dtype)};
    optim::Adam({w}, {.learning_rate = 0.125, .amsgrad = true}).apply_gradients(tiny);
    optim::Adagrad({w}, {.learning_rate = 0.0625}).apply_gradients(tiny);
    optim::RMSprop({w}, {.learning_rate = 0.0625, .alpha = 0}).apply_gradients(tiny);
    expect_close(w, full({2}, 0.25, dtype));
  }
}

TEST_CASE("AdamW updates in place, but never a value that was read before") {
  const Variable w(ones({1024}));
  const Tensor gradient = ones({1024});
  optim::AdamW optimizer({w}, {.learning_rate = 0.25, .weight_decay = 0});
  const Tensor before = w.value();
  optimizer.apply_gradients({gradient});
  const int64_t allocations = memory::stats().allocations;
  const size_t in_use = memory::stats().bytes_in_use;
  memory::reset_peak();
  optimizer.apply_gradients({gradient});
  CHECK(memory::stats().peak_bytes_in_use < in_use + w.spec().bytes());
  // On a GPU, the step's scalars are allocated too.
  if (default_device() == Device::cpu()) CHECK(memory::stats().allocations == allocations);
  expect_equal(before, ones({1024}));
  expect_equal(gradient, ones({1024}));
  expect_close(w, full({1024}, 0.5));
}

TEST_CASE("minimize returns the loss before the step, and moves only the optimizer's parameters") {
  const Variable w(tensor(3.0));
  const Variable unused(tensor(7.0));
  const Variable other(tensor(1.0));
  optim::SGD optimizer({w, unused}, {.learning_rate = 0.25});
  const auto loss = [&] { return square(w) * other; };
  expect_equal(optimizer.minimize(loss), tensor(9.0));
  expect_equal(stack({w, unused, other}), tensor({1.5, 7.0, 1.0}));

  optimizer.set_learning_rate(0.5);
  expect_equal(optimizer.minimize(loss), tensor(2.25));
  expect_equal(w, tensor(0.0));
  CHECK(optimizer.learning_rate() == 0.5);
  CHECK(optimizer.step_count() == 2);
}

TEST_CASE("a step that fails changes nothing") {
  const Variable a(ones({2}));
  const Variable b(ones({3}));
  optim::SGD optimizer({a, b}, {.learning_rate = 0.5, .momentum = 0.9});
  expect_error([&] { optimizer.minimize([&] { return a * 2; }); }, {"minimize", "f32[2]"});
  expect_error([&] { optimizer.minimize([&] { return sum(stop_gradient(a)); }); }, {"minimize", "depend"});
  expect_error([&] { optimizer.minimize([] { return square(Variable(tensor(1.0))); }); }, {"minimize", "depend"});
  expect_error([&] { optimizer.minimize([&] { return sum(a + b); }); }, {"add"});
  expect_error([&] { optimizer.apply_gradients({ones({2})}); }, {"1", "2"});
  expect_error([&] { optimizer.apply_gradients({ones({2}), ones({1})}); }, {"f32[1]", "f32[3]"});
  expect_error([&] { optimizer.apply_gradients({ones({2}), ones({3}, DType::f64)}); }, {"f64[3]", "f32[3]"});
  expect_error([&] { optimizer.apply_gradients({ones({2}), Tensor()}); }, {"undefined"});
  expect_error([&] { optimizer.set_learning_rate(NAN); }, {"learning", "nan"});
  CHECK(optimizer.step_count() == 0);

  optimizer.apply_gradients({ones({2}), ones({3})});
  expect_equal(concat({a, b}), full({5}, 0.5));
}

TEST_CASE("an optimizer checks its parameters and options") {
  const Variable w(ones({2}));
  expect_error([] { optim::SGD(std::vector<Variable>{}); }, {"SGD", "parameters"});
  expect_error([&] { optim::SGD({w, w}); }, {"SGD", "parameter"});
  expect_error([] { optim::AdamW({Variable(arange(2))}); }, {"AdamW", "i64[2]"});
  expect_error([&] { optim::SGD({w}, {.learning_rate = -1}); }, {"SGD", "learning_rate", "-1"});
  expect_error([&] { optim::SGD({w}, {.momentum = -0.5}); }, {"SGD", "momentum", "-0.5"});
  expect_error([&] { optim::SGD({w}, {.nesterov = true}); }, {"SGD", "nesterov", "momentum"});
  expect_error([&] { optim::AdamW({w}, {.betas = {0.9, 1}}); }, {"AdamW", "betas"});
  expect_error([&] { optim::AdamW({w}, {.eps = -1}); }, {"AdamW", "eps"});
  expect_error([&] { optim::AdamW({w}, {.weight_decay = NAN}); }, {"AdamW", "weight_decay"});
  expect_error([&] { optim::SGD({w}, {.momentum = 0.9, .dampening = 0.1, .nesterov = true}); }, {"SGD", "dampening"});
  expect_error([&] { optim::RMSprop({w}, {.alpha = 2}); }, {"RMSprop", "alpha"});
  expect_error([&] { optim::Adagrad({w}, {.lr_decay = -1}); }, {"Adagrad", "lr_decay"});
  expect_error([&] { optim::Adam({{{w}, {.eps = 1}}, {{w}, {.eps = 2}}}); }, {"Adam", "listed twice"});
  expect_error([&] { optim::Adam({{{w}, {.eps = 1}}, {{}, {.eps = -2}}}); }, {"Adam", "eps"});
  expect_error([&] { optim::SGD({w}).set_accumulation(0); }, {"set_accumulation", "0"});
  expect_error([] { return optim::clip_grad_norm(-1); }, {"clip_grad_norm", "-1"});
  expect_error([] { return optim::clip_grad_value(NAN); }, {"clip_grad_value", "nan"});
  expect_error([&] { optim::WeightAverage({w}, {.decay = 2}); }, {"WeightAverage", "decay"});
  expect_error([] { optim::WeightAverage({Variable(arange(2))}); }, {"WeightAverage", "i64[2]"});
}

TEST_CASE("a frozen parameter has no gradient, and a loss of only frozen ones is an error") {
  const Variable a(ones({2})), b(ones({3}));
  optim::SGD optimizer({a, b}, {.learning_rate = 0.5, .weight_decay = 1});
  a.freeze();
  const auto [loss, gradients] = optimizer.loss_and_gradients([&] { return sum(a) * sum(b); });
  CHECK_FALSE(gradients[0].defined());
  expect_equal(gradients[1], full({3}, 2.0));
  optimizer.apply_gradients({ones({2}), gradients[1]});
  expect_equal(concat({a, b}), tensor({1.0, 1.0, -0.5, -0.5, -0.5}));

  expect_error([&] { optimizer.minimize([&] { return sum(a); }); }, {"minimize", "depends on none", "frozen"});
  b.freeze();
  expect_error([&] { optimizer.minimize([&] { return sum(b); }); }, {"minimize", "depends on none", "all are frozen"});
}

TEST_CASE("what was accumulated for a parameter that is then frozen does not reach a later step") {
  const Variable a(tensor(0.0)), b(tensor(0.0));
  optim::SGD optimizer({a, b}, {.learning_rate = 1});
  optimizer.set_accumulation(2);
  for (int batch = 0; batch < 4; ++batch) {
    a.freeze(batch == 1);
    optimizer.minimize([&] { return a + b; });
  }
  expect_equal(stack({a, b}), tensor({-1.0, -2.0}));
}

TEST_CASE("transforms run in order, a copy shares them, and a bad one changes nothing") {
  const Variable w(zeros({2}));
  optim::SGD optimizer({w}, {.learning_rate = 1});
  optim::SGD copy = optimizer;
  optimizer.add_gradient_transform(optim::clip_grad_value(1));
  optimizer.add_gradient_transform([](const optim::Gradients& gradients) { return std::vector{gradients[0] * 3}; });
  copy.apply_gradients({tensor({-5.0, 0.5})});
  optimizer.add_gradient_transform([](const optim::Gradients&) { return std::vector{ones({3})}; });
  expect_error([&] { copy.apply_gradients({ones({2})}); }, {"gradient transform", "f32[3]"});
  expect_equal(w, tensor({3.0, -1.5}));
  CHECK(optimizer.step_count() == 1);
}

TEST_CASE("clipping by norm keeps each dtype, and f16 neither overflows nor underflows on the way") {
  const optim::Gradients gradients{tensor({30000.0}, DType::f16), Tensor(), tensor(-40000.0), zeros({0})};
  expect_close(optim::global_norm(gradients), tensor(50000.0));
  const optim::Gradients clipped = optim::clip_grad_norm(gradients, 0.001);
  expect_close(clipped[0], tensor({0.0006}, DType::f16), Tolerance{.relative = 1e-3});
  CHECK_FALSE(clipped[1].defined());
  expect_close(clipped[2], tensor(-0.0008), Tolerance{.relative = 1e-6});
  expect_equal(optim::clip_grad_norm(gradients, INFINITY)[2], gradients[2]);
  expect_equal(optim::clip_grad_norm({zeros({2})}, 1)[0], zeros({2}));
}

TEST_CASE("centered RMSprop stays finite under a steady gradient") {
  const Variable w(zeros({64}));
  optim::RMSprop optimizer({w}, {.alpha = 0.5, .centered = true});
  for (int step = 0; step < 40; ++step) optimizer.apply_gradients({sqrt(arange(64))});
  CHECK(all(isfinite(w)).item<bool>());
}

TEST_CASE("the average of a half-precision weight is f32, and survives being swapped in") {
  const Variable w(ones({}, DType::bf16));
  const optim::WeightAverage average({w}, {.decay = 1 - 0x1p-12});
  average.update();
  w.assign(full({}, 2, DType::bf16));
  average.update();
  {
    const auto averaged = average.swap_in();
    expect_equal(w, ones({}, DType::bf16));
  }
  expect_equal(w, full({}, 2, DType::bf16));
  expect_equal(average.state()[1].second, tensor(1 + 0x1p-12));
}

TEST_CASE("an average cannot be updated while it is swapped in") {
  const Variable w(tensor(1.0));
  const optim::WeightAverage average({w});
  const auto traced_update = trace([&] { average.update(); });
  traced_update();
  w.assign(tensor(3.0));
  {
    const auto averaged = average.swap_in();
    expect_error([&] { average.update(); }, {"WeightAverage", "swapped in"});
    expect_error([&] { traced_update(); }, {"WeightAverage", "swapped in"});
  }
  traced_update();
  expect_equal(average.state()[1].second, tensor(2.0));
}

TEST_CASE("the average of a weight that stays infinite, as in a mask, is that infinity") {
  const Variable w(tensor({-INFINITY, 1.0F}));
  const optim::WeightAverage average({w}, {.decay = 0.75});
  average.update();
  expect_equal(average.state()[1].second, w);
  average.update();
  expect_equal(average.state()[1].second, tensor({-INFINITY, 1.0F}));
}

TEST_CASE("a gradient that waits when accumulation is switched off joins the next step") {
  const Variable w(tensor(0.0));
  optim::SGD optimizer({w}, {.learning_rate = 1});
  optimizer.set_accumulation(3);
  optimizer.apply_gradients({tensor(2.0)});
  optimizer.set_accumulation(1);
  optimizer.apply_gradients({tensor(4.0)});
  expect_equal(w, tensor(-3.0));
  optimizer.apply_gradients({tensor(1.0)});
  expect_equal(w, tensor(-4.0));
}

TEST_CASE("an optimizer with settings may be made in a traced function's first call") {
  const Variable w(tensor(0.0));
  std::optional<optim::Adagrad> optimizer;
  const auto step = trace([&] {
    if (!optimizer) {
      optimizer.emplace(std::vector{w}, optim::AdagradOptions{.learning_rate = 1, .initial_accumulator_value = 3});
      optimizer->set_accumulation(2);
    }
    return optimizer->minimize([&] { return -w; });
  });
  for (int batch = 0; batch < 4; ++batch) step();
  expect_close(w, tensor(1 / std::sqrt(4.0) + 1 / std::sqrt(5.0)));
}
