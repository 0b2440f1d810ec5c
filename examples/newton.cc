// Newton's method on Rosenbrock's function in 10 dimensions, whose minimum is at (1, ..., 1).
#include <fmt/format.h>

#include "examples/support/run_example.h"
#include "reel/reel.h"

using namespace reel;

namespace {

Tensor rosenbrock(const Tensor& x) {
  const Tensor head = x[Slice(0, -1)], tail = x[Slice(1, {})];
  return sum(100 * square(tail - square(head)) + square(1 - head));
}

// The step is halved until the value falls by a share of what the slope promises.
Tensor newton_step(const Tensor& x) {
  const auto at_x = value_and_grad(rosenbrock)(x);
  const Tensor &value = at_x.first, &gradient = at_x.second;
  const Tensor direction = -linalg::solve(hessian(rosenbrock)(x), gradient);
  const Tensor slope = sum(gradient * direction);
  const Tensor length =
      while_loop([&](const Tensor& t) { return rosenbrock(x + t * direction) > value + 1e-4 * t * slope; },
                 [](const Tensor& t) { return t / 2; }, ones_like(value));
  return x + length * direction;
}

void run() {
  const auto step = trace(newton_step);
  Tensor x = zeros({10}, DType::f64);
  for (int iteration = 1; iteration <= 100 && max(abs(grad(rosenbrock)(x))) > 1e-10; ++iteration) {
    x = step(x);
    fmt::print("iteration {:2}: value {:.3e}\n", iteration, rosenbrock(x).item<double>());
  }
  fmt::print("distance from the minimum: {:.1e}\n", max(abs(x - 1)).item<double>());
}

}  // namespace

int main(int argc, char** argv) {
  return examples::run_example(argc, argv,
                               {.description = "Minimises Rosenbrock's function by Newton's method.", .run = run});
}
