// An op of one's own: the eccentric anomaly E of an orbit, which solves Kepler's equation M = E - e sin(E). Its kernels
// iterate, but its derivatives follow from the equation. The example fits an orbit's eccentricity through it.
#include <fmt/format.h>

#include <cmath>
#include <numbers>
#include <vector>

#include "examples/support/run_example.h"
#include "reel/reel.h"

using namespace reel;

namespace {

std::vector<OutputSpec> shape_rule(std::span<const TensorSpec> inputs, std::span<const int64_t> /*attributes*/) {
  if (inputs[0].dtype != DType::f64 || inputs[0] != inputs[1]) throw Error("kepler: M and e must be f64, of one shape");
  return {{inputs[0].shape, DType::f64}};
}

// Newton's method, which converges from pi for every M from 0 to 2 pi.
void cpu_kernel(const KernelArguments& arguments) {
  const auto m = arguments.input<double>(0), e = arguments.input<double>(1);
  for (size_t i = 0; i < m.size(); ++i) {
    double x = std::numbers::pi;
    for (int round = 0; round < 16; ++round) x -= (x - e[i] * std::sin(x) - m[i]) / (1 - e[i] * std::cos(x));
    arguments.output<double>()[i] = x;
  }
}

constexpr const char* cuda_kernel = R"(
template <class In, class Out>
__device__ void compute(long long i, In m, In e, Out anomaly) {
  double x = 3.141592653589793;
  for (int round = 0; round < 16; ++round) x -= (x - e[i] * sin(x) - m[i]) / (1 - e[i] * cos(x));
  anomaly[i] = x;
})";

// From the equation, dE (1 - e cos E) = dM + de sin E.
std::vector<Tensor> vjp_rule(const RuleArguments& call) {
  const Tensor &e = call.inputs[1], &anomaly = call.outputs[0];
  const Tensor scaled = call.derivatives[0] / (1 - e * cos(anomaly));
  return {scaled, scaled * sin(anomaly)};
}

Tensor kepler(const Tensor& mean_anomaly, const Tensor& eccentricity) {
  static const CustomOp op({.name = "kepler",
                            .shape_rule = shape_rule,
                            .cpu = cpu_kernel,
                            .cuda = cuda_kernel,
                            .vjp = vjp_rule,
                            .takes_batches = true});
  return op({mean_anomaly, broadcast_to(eccentricity, mean_anomaly.shape())})[0];
}

void run() {
  const Tensor times = random::uniform({50}, 0, 2 * std::numbers::pi, DType::f64);
  const auto distances = [&](const Tensor& e) { return 1 - e * cos(kepler(times, e)); };
  const Tensor truth = tensor(0.6, DType::f64), observed = distances(truth);
  check_gradients(distances, truth);

  const Variable eccentricity(tensor(0.1, DType::f64));
  optim::SGD optimizer({eccentricity}, {.learning_rate = 0.5});
  const auto step =
      trace([&] { return optimizer.minimize([&] { return nn::mse_loss(distances(eccentricity), observed); }); });
  for (int i = 0; i < 100; ++i) step();
  fmt::print("fitted eccentricity: {:.6f}\n", eccentricity.value().item<double>());
  fmt::print("its error: {:.1e}\n", abs(eccentricity - truth).item<double>());
}

}  // namespace

int main(int argc, char** argv) {
  return examples::run_example(
      argc, argv, {.description = "Fits an orbit through an op that solves Kepler's equation.", .run = run});
}
