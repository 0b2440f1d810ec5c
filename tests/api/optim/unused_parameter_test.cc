// A parameter that the loss does not depend on is skipped. The literals are the results of torch.optim in PyTorch 2.14,
// in f64.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <memory>

#include "reel/reel.h"
#include "tests/support/expect.h"
#include "tests/support/values.h"

namespace reel::testing {
namespace {

using namespace optim;
using Parameters = std::vector<Variable>;

template <class Kind, class Options>
auto maker(const Options& options) {
  return [=](const Parameters& parameters) { return std::make_unique<Kind>(parameters, options); };
}

struct Expected {
  std::function<std::unique_ptr<Optimizer>(const Parameters&)> make;
  std::vector<double> plain, accumulated_and_clipped;
};

const Expected optimizers[] = {
    {maker<SGD, SGDOptions>({.learning_rate = 0.1, .momentum = 0.9, .dampening = 0.3, .weight_decay = 0.1}),
     {0.242972213207, -1.97921733989, 3},
     {-0.276357953382, -2.0430706139, 3}},
    {maker<AdamW, AdamWOptions>({.learning_rate = 0.1, .weight_decay = 0.2}),
     {0.0713640104954, -2.13796539391, 3},
     {0.359120535015, -2.15060032972, 3}},
    {maker<Adam, AdamOptions>({.learning_rate = 0.1, .weight_decay = 0.2, .amsgrad = true}),
     {0.110969902916, -2.14882984911, 3},
     {0.432303860081, -2.01534389061, 3}},
    {maker<RMSprop, RMSpropOptions>({.weight_decay = 0.1, .momentum = 0.5}),
     {0.319547894054, -2.20024001842, 3},
     {0.448941751711, -2.18411598211, 3}},
    {maker<Adagrad, AdagradOptions>({.learning_rate = 0.1, .lr_decay = 0.2, .weight_decay = 0.1}),
     {0.716489443282, -2.13612097261, 3},
     {0.743303377681, -2.11143947753, 3}},
};

// For each batch: 0 if it leaves b out, 1 if it uses b, and 2 if it uses b and gives it a gradient of zero.
constexpr int uses[] = {0, 0, 1, 0, 0, 0, 0, 1, 2, 0, 0, 0};

enum class Route : uint8_t { minimize, tape, grad, halves, scaler };

void step_by(Route route, Optimizer& optimizer, const LossScaler& scaler, const std::function<Tensor()>& loss) {
  if (route == Route::minimize) optimizer.minimize(loss);
  if (route == Route::scaler) scaler.minimize(optimizer, loss);
  if (route == Route::halves) optimizer.apply_gradients(optimizer.loss_and_gradients(loss).gradients);
  if (route == Route::grad)
    optimizer.apply_gradients(grad([&](const auto&) { return loss(); })(optimizer.parameters()));
  if (route == Route::tape) {
    GradientTape tape;
    const Gradients gradients = tape.gradient(loss(), optimizer.parameters());
    optimizer.apply_gradients(clip_grad_value(clip_grad_norm(gradients, 1e3), 1e3));
  }
}

TEST_CASE("every optimizer skips a parameter in the steps that do not use it") {
  const Route route = GENERATE(Route::minimize, Route::tape, Route::grad, Route::halves, Route::scaler);
  const bool accumulates = GENERATE(false, true);
  const std::string how = GENERATE("eagerly", "in a graph for each case", "in one graph with a branch");
  for (const Expected& expected : optimizers) {
    CAPTURE(route, accumulates, how, &expected - optimizers);
    const Variable a(f64(1)), b(f64(-2)), never(f64(3));
    const std::unique_ptr<Optimizer> optimizer = expected.make({a, b, never});
    if (accumulates) {
      optimizer->set_accumulation(2);
      optimizer->add_gradient_transform(clip_grad_norm(1.5));
    }
    const LossScaler scaler;
    const auto step = [&](int use) {
      step_by(route, *optimizer, scaler, [&] { return use > 0 ? a * a + a * b * (2 - use) : a * a; });
    };
    const auto by_case = trace(step);
    const auto by_branch = trace([&](const Tensor& use) {
      step_by(route, *optimizer, scaler, [&] {
        Tensor term = a * b * (2 - use);
        return a * a + cond(use > 0, [&] { return term; }, [] { return f64(0); });
      });
    });
    for (const int use : uses) {
      if (how == "eagerly") step(use);
      if (how == "in a graph for each case") by_case(use);
      if (how == "in one graph with a branch") by_branch(tensor(use));
    }
    expect_close(stack({a, b, never}), from_vector(accumulates ? expected.accumulated_and_clipped : expected.plain),
                 Tolerance{.relative = 1e-9});
    expect_equal(values_of(optimizer->state()).at("parameter_steps"), f64({accumulates ? 6 : 12, 3, 0}));
  }
}

TEST_CASE("a graph skips what eager code does, through checkpoints and loops") {
  const Variable a(f64(1)), b(f64(1));
  const auto b_if = [&](const Tensor& on, const Tensor& x) {
    return cond(on, [&] { return x * b; }, [&] { return x; });
  };
  const auto scanned = [&](const auto& body) { return scan(body, a.value(), ones({3}, DType::f64)); };
  struct Case {
    std::function<Tensor(const Tensor& on)> loss;
    int steps_of_b;  // After a step with `on` and one without.
  };
  const Case cases[] = {
      {[&](auto&) { return checkpoint([&] { return std::pair{a * 2, b * 2}; })().first; }, 0},
      {[&](auto& on) { return checkpoint([&] { return b_if(on, a); })(); }, 1},
      {[&](auto& on) { return b_if(on, b_if(on, a)); }, 1},
      {[&](auto& on) { return b_if(on, b_if(logical_not(on), a)); }, 2},
      {[&](auto&) { return scanned([&](const Tensor& h, const Tensor& x) { return std::pair{h + x, h * b}; }).first; },
       0},
      {[&](auto&) { return scanned([&](const Tensor& h, const Tensor& x) { return std::pair{h * b, x}; }).first; }, 2},
      {[&](auto& on) {
         return scanned([&](const Tensor& h, const Tensor& x) { return std::pair{b_if(on, h), x}; }).first;
       },
       1},
      {[&](auto& on) {
         using Carry = std::pair<Tensor, Tensor>;
         const auto next = [&](const Carry& at) { return Carry{logical_not(at.first), at.second * b}; };
         return while_loop([](const Carry& at) { return at.first; }, next, Carry{on, a}).second;
       },
       1},
  };
  const bool traced = GENERATE(false, true);
  for (const Case& c : cases) {
    CAPTURE(traced, &c - cases);
    AdamW optimizer({a, b});
    std::function step = [&](const Tensor& on) { return optimizer.minimize([&] { return c.loss(on); }); };
    if (traced) step = trace(step);
    step(tensor(true));
    const Tensor before = b;
    step(tensor(false));
    CHECK((b == before).item<bool>() == (c.steps_of_b < 2));
    expect_equal(values_of(optimizer.state()).at("parameter_steps"), f64({2, c.steps_of_b}));
  }
}

TEST_CASE("the gradients that a traced function returns, and a transform's, still skip an unused parameter") {
  const Variable a(ones({2})), unused(ones({2}));
  SGD optimizer({a, unused}, {.learning_rate = 0.25, .weight_decay = 1});
  optimizer.add_gradient_transform([](const Gradients& given) { return Gradients{given[0] * 2, given[1] * 2}; });
  optimizer.apply_gradients(trace(grad([&](const Parameters&) { return sum(a); }))(optimizer.parameters()));
  expect_equal(concat({a, unused}), tensor({0.25, 0.25, 1.0, 1.0}));
}

TEST_CASE("a run that is restored in the middle of an accumulation remembers which parameters were used") {
  const Variable a(f64(1)), b(f64(1)), c(f64(1));
  const auto make = [&] {
    SGD optimizer({a, b, c}, {.learning_rate = 0.5, .weight_decay = 1});
    optimizer.set_accumulation(2);
    return optimizer;
  };
  SGD first = make(), second = make();
  first.minimize([&] { return a + b * 0; });
  restore(second.state(), values_of(first.state()));
  second.minimize([&] { return a * 1; });
  expect_equal(stack({a, b, c}), f64({0, 0.5, 1}));
}

TEST_CASE("Langevin dynamics and L-BFGS leave an unused parameter alone") {
  const Variable a(f64(1)), unused(f64(3));
  SGLD({a, unused}).minimize([&] { return a * a; });
  LBFGS({a, unused}).minimize([&] { return a * a; });
  expect_equal(unused, f64(3));
}

}  // namespace
}  // namespace reel::testing
