// Twenty steps of each optimizer, alone and with clipping, accumulation and averaging, against PyTorch's.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <map>
#include <memory>

#include "reel/graph/trace.h"
#include "reel/ops/creation.h"
#include "reel/ops/slicing.h"
#include "reel/optim/adagrad.h"
#include "reel/optim/adam.h"
#include "reel/optim/clipping.h"
#include "reel/optim/loss_scaler.h"
#include "reel/optim/rmsprop.h"
#include "reel/optim/sgd.h"
#include "reel/optim/weight_average.h"
#include "tests/api/optim/problem.h"

namespace reel::testing {
namespace {

using namespace optim;
using Make = std::function<std::shared_ptr<Optimizer>(const Problem&)>;

template <class Kind, class Options>
Make plain(const Options& options) {
  return [=](const Problem& p) { return std::make_shared<Kind>(p.parameters(), options); };
}

template <class Kind, class Options>
Make grouped(const Options& first, const Options& second) {
  return
      [=](const Problem& p) { return std::make_shared<Kind>(Kind({{{p.weight}, first}, {{p.bias, p.gain}, second}})); };
}

const std::map<std::string, Make> optimizers = {
    {"SGD", plain<SGD, SGDOptions>({})},
    {"SGD dampened",
     plain<SGD, SGDOptions>({.learning_rate = 0.1, .momentum = 0.9, .dampening = 0.3, .weight_decay = 0.1})},
    {"SGD nesterov",
     plain<SGD, SGDOptions>({.learning_rate = 0.1, .momentum = 0.8, .weight_decay = 0.01, .nesterov = true})},
    {"SGD groups",
     grouped<SGD, SGDOptions>({.learning_rate = 0.1, .weight_decay = 0.1}, {.learning_rate = 0.02, .momentum = 0.9})},
    {"Adam", plain<Adam, AdamOptions>({})},
    {"Adam decayed",
     plain<Adam, AdamOptions>({.learning_rate = 0.05, .betas = {0.5, 0.9}, .eps = 0.01, .weight_decay = 0.2})},
    {"Adam amsgrad",
     plain<Adam, AdamOptions>({.learning_rate = 0.05, .betas = {0.8, 0.6}, .weight_decay = 0.1, .amsgrad = true})},
    {"AdamW", plain<AdamW, AdamWOptions>({})},
    {"AdamW decayed",
     plain<AdamW, AdamWOptions>({.learning_rate = 0.05, .betas = {0, 0.9}, .eps = 0.01, .weight_decay = 0.2})},
    {"AdamW groups", grouped<AdamW, AdamWOptions>({.learning_rate = 0.05, .betas = {0.8, 0.6}, .amsgrad = true},
                                                  {.learning_rate = 0.01, .weight_decay = 0})},
    {"RMSprop", plain<RMSprop, RMSpropOptions>({})},
    {"RMSprop centered",
     plain<RMSprop, RMSpropOptions>(
         {.learning_rate = 0.005, .alpha = 0.9, .eps = 0.01, .weight_decay = 0.1, .momentum = 0.7, .centered = true})},
    {"RMSprop groups", grouped<RMSprop, RMSpropOptions>({.momentum = 0.5}, {.learning_rate = 0.002, .centered = true})},
    {"Adagrad", plain<Adagrad, AdagradOptions>({})},
    {"Adagrad decayed",
     plain<Adagrad, AdagradOptions>(
         {.learning_rate = 0.1, .lr_decay = 0.2, .weight_decay = 0.1, .initial_accumulator_value = 0.3, .eps = 0.01})},
    {"Adagrad groups", grouped<Adagrad, AdagradOptions>({.learning_rate = 0.1}, {.lr_decay = 0.5})},
};

struct Training {
  explicit Training(const std::string& name, DType dtype = DType::f64)
      : problem(dtype), optimizer(optimizers.at(name)(problem)) {}
  Training(const Training&) = delete;
  Training& operator=(const Training&) = delete;

  Tensor record(const Plan& plan) const {
    const Tensor losses = losses_of(problem, step, plan);
    CHECK(optimizer->step_count() == 20);
    return concat({losses, problem.values()});
  }

  Problem problem;
  std::shared_ptr<Optimizer> optimizer;
  std::function<Tensor(const Tensor&)> step = [this](const Tensor& rows) {
    return optimizer->minimize([&] { return problem.loss(rows); });
  };
};

// Groups, a schedule, accumulation, clipping, averaging and loss scaling.
struct FullTraining : Training {
  explicit FullTraining(const std::string& name, DType dtype = DType::f64) : Training(name, dtype) {
    optimizer->set_schedule(warmup(4, cosine_decay(16)));
    optimizer->set_accumulation(2);
    optimizer->add_gradient_transform(clip_grad_norm(0.4));
    optimizer->add_step_hook([this] { average.update(); });
    step = [this](const Tensor& rows) { return scaler.minimize(*optimizer, [&] { return problem.loss(rows); }); };
  }
  NamedVariables state() const {
    return joined_state({problem.state(), optimizer->state(), average.state(), scaler.state()});
  }

  WeightAverage average{problem.parameters(), {.decay = 0.8}};
  LossScaler scaler{{.init_scale = 8, .growth_interval = 5}};
};

TEST_CASE("each optimizer follows PyTorch") {
  const bool traced = GENERATE(false, true);
  for (const auto& [name, make] : optimizers) {
    CAPTURE(name, traced);
    expect_close(Training(name).record({traced}), from_pytorch(name), like_pytorch);
    expect_close(Training(name, DType::f32).record({traced}), from_pytorch(name), Tolerance{1e-5, 1e-5});
  }
}

TEST_CASE("a frozen parameter is left alone, and then goes on from its own step count") {
  const std::string name = GENERATE("SGD dampened", "AdamW groups", "RMSprop centered", "Adagrad decayed");
  const bool traced = GENERATE(false, true);
  CAPTURE(name, traced);
  expect_close(Training(name).record({.traced = traced, .freezes = true}), from_pytorch(name + " frozen"),
               like_pytorch);
}

TEST_CASE("clipping follows PyTorch") {
  const bool traced = GENERATE(false, true), by_norm = GENERATE(false, true);
  const Training training("SGD nesterov");
  training.optimizer->add_gradient_transform(by_norm ? clip_grad_norm(0.4) : clip_grad_value(0.05));
  expect_close(training.record({traced}), from_pytorch(by_norm ? "clipped by norm" : "clipped by value"), like_pytorch);
}

TEST_CASE("accumulation follows PyTorch, and equals one large batch") {
  const Training small("SGD nesterov"), large("SGD nesterov");
  small.optimizer->set_accumulation(3);
  expect_close(small.record({.traced = GENERATE(false, true), .batches = 3}), from_pytorch("accumulated"),
               like_pytorch);
  const Problem& p = large.problem;
  for (int64_t i = 0; i < 60; i += 3) large.step(concat({p.batch(i), p.batch(i + 1), p.batch(i + 2)}));
  expect_close(small.problem.values(), p.values(), like_pytorch);
}

TEST_CASE("weight averages follow swa_utils, and swap in and out") {
  const bool traced = GENERATE(false, true), exponential = GENERATE(false, true);
  const Training training("SGD nesterov");
  const WeightAverage average(training.problem.parameters(), {exponential ? std::optional(0.8) : std::nullopt});
  training.optimizer->add_step_hook([=] { average.update(); });
  const Tensor losses = losses_of(training.problem, training.step, {traced});
  const Tensor last = training.problem.values();
  CHECK(average.update_count() == 20);
  {
    const auto averaged = average.swap_in();
    expect_close(concat({losses, training.problem.values()}), from_pytorch(exponential ? "EMA" : "SWA"), like_pytorch);
  }
  expect_equal(training.problem.values(), last);
}

TEST_CASE("everything at once follows PyTorch") {
  const FullTraining training("AdamW groups");
  const Tensor losses =
      losses_of(training.problem, training.step, {.traced = GENERATE(false, true), .batches = 2, .freezes = true});
  training.average.copy_to_weights();
  expect_close(concat({losses, training.problem.values()}), from_pytorch("everything"), like_pytorch);
  CHECK(training.scaler.scale() == 8 << 8);
}

TEST_CASE("a batch whose gradient overflows is not accumulated") {
  const FullTraining clean("AdamW"), troubled("AdamW");
  const auto step = GENERATE(false, true) ? std::function<Tensor(const Tensor&)>(trace(troubled.step)) : troubled.step;
  for (int64_t number = 0; number < 4; ++number) {
    clean.step(clean.problem.batch(number));
    step(full({6, 9}, NAN, DType::f64));
    step(clean.problem.batch(number));
  }
  CHECK(troubled.average.update_count() == 2);
  expect_close(troubled.problem.values(), clean.problem.values(), like_pytorch);
}

TEST_CASE("a restored run goes on to the same bits, from the middle of an accumulation") {
  const std::string name = GENERATE("SGD dampened", "AdamW groups", "RMSprop centered", "Adagrad decayed");
  const bool traced = GENERATE(false, true);
  CAPTURE(name, traced);
  const auto run = [&](const FullTraining& training, int64_t begin, int64_t end) {
    const auto replay = trace(training.step);
    for (int64_t number = begin; number < end; ++number) {
      training.problem.freeze_for_a_while(number);
      if (number == 3) training.optimizer->set_learning_rate(0.03);
      traced ? replay(training.problem.batch(number)) : training.step(training.problem.batch(number));
    }
  };
  const FullTraining whole(name, DType::f32), resumed(name, DType::f32);
  run(whole, 0, 7);
  restore(resumed.state(), values_of(whole.state()));
  run(whole, 7, 10);
  run(resumed, 7, 10);
  expect_same_bits(resumed.state(), whole.state());
}

TEST_CASE("the names of the state, which checkpoints keep") {
  const auto expect_names = [](const NamedVariables& state, const std::string& expected) {
    std::string names;
    for (const auto& [name, variable] : state) {
      if (!name.starts_with("state.") || name.starts_with("state.2.")) names += (names.empty() ? "" : " ") + name;
    }
    CHECK(names == expected);
  };
  const std::string shared = "step parameter_steps param_groups.0.lr ";
  expect_names(Training("SGD dampened").optimizer->state(), shared + "state.2.momentum_buffer");
  expect_names(Training("Adagrad").optimizer->state(), shared + "state.2.sum");
  expect_names(Training("RMSprop centered").optimizer->state(),
               shared + "state.2.square_avg state.2.grad_avg state.2.momentum_buffer");
  const FullTraining training("AdamW groups");
  expect_names(training.optimizer->state(), shared +
                                                "param_groups.1.lr state.2.exp_avg state.2.exp_avg_sq "
                                                "state.2.max_exp_avg_sq accumulated_batches state.2.accumulated_grad");
  expect_names(training.average.state(), "n_averaged average.0 average.1 average.2");
  expect_names(training.scaler.state(), "scale growth_tracker");
}

}  // namespace
}  // namespace reel::testing
