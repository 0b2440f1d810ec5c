// A physics-informed network. It learns the u that is 0 on the edge of the unit square and has
//
//   u_xx + u_yy = -2 pi^2 sin(pi x) sin(pi y)
//
// from that equation alone, and is then compared with the exact solution, sin(pi x) sin(pi y).
#include <fmt/format.h>

#include <numbers>

#include "examples/support/run_example.h"
#include "reel/reel.h"

using namespace reel;
using std::numbers::pi;

namespace {

constexpr int64_t steps = 2000;

struct Solution : nn::Module {
  nn::Linear first{2, 32}, second{32, 32}, last{32, 1};

  nn::Parts parts() const override { return {{"first", first}, {"second", second}, {"last", last}}; }

  // At one point, [x, y]. The first factor makes it 0 on the edge.
  Tensor operator()(const Tensor& point) const {
    const Tensor inside = 4 * point * (1 - point);
    return inside[0] * inside[1] * last(tanh(second(tanh(first(2 * point - 1)))))[0];
  }
};

Tensor exact(const Tensor& point) { return sin(pi * point[0]) * sin(pi * point[1]); }

void run() {
  const Solution model;
  const auto u = [&](const Tensor& point) { return model(point); };
  const auto residual = [&](const Tensor& point) {
    const Tensor curvature = hessian(u)(point);
    return curvature[{0, 0}] + curvature[{1, 1}] + 2 * pi * pi * exact(point);
  };

  optim::AdamW optimizer(model.parameters(), {.learning_rate = 1e-2, .weight_decay = 0});
  optimizer.set_schedule(optim::cosine_decay(steps));
  const auto step = trace(
      [&] { return optimizer.minimize([&] { return mean(square(vmap(residual)(random::uniform({128, 2})))); }); });
  for (int64_t i = 0; i < steps; ++i) {
    const Tensor loss = step();
    if (i % 500 == 0 || i + 1 == steps)
      fmt::print("step {:4}: mean squared residual {:.1e}\n", i + 1, loss.item<double>());
  }

  const auto error = [&](const Tensor& x, const Tensor& y) { return abs(u(stack({x, y})) - exact(stack({x, y}))); };
  const auto on_grid = vmap(vmap(error, {.in_axes = {std::nullopt, 0}}), {.in_axes = {0, std::nullopt}});
  const Tensor ticks = arange(101) / 100;
  fmt::print("largest error on a grid of 101 by 101: {:.1e}\n", max(on_grid(ticks, ticks)).item<double>());
}

}  // namespace

int main(int argc, char** argv) {
  return examples::run_example(
      argc, argv, {.description = "Solves Poisson's equation with a physics-informed network.", .run = run});
}
