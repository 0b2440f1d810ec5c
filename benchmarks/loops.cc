#include "benchmarks/loops.h"

#include <reel/reel.h>

#include <tuple>
#include <utility>

#include "benchmarks/steps.h"

namespace reel::bench {
namespace {

constexpr DType f64 = DType::f64;

// The rates of change of the susceptible, exposed, infectious and recovered shares of a population.
Tensor seir(const Tensor& y, const Tensor& rates) {
  const Tensor infections = rates[0] * y[0] * y[2], onsets = rates[1] * y[1], recoveries = rates[2] * y[2];
  return stack({-infections, infections - onsets, onsets - recoveries, recoveries});
}

// The state after each step of the classical Runge-Kutta method.
Tensor epidemic(const Tensor& rates, const Tensor& start, int64_t length) {
  constexpr double dt = 0.1;
  const auto advance = [&](const Tensor& y, std::tuple<>) {
    const Tensor k1 = seir(y, rates);
    const Tensor k2 = seir(y + dt / 2 * k1, rates);
    const Tensor k3 = seir(y + dt / 2 * k2, rates);
    const Tensor k4 = seir(y + dt * k3, rates);
    const Tensor next = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4);
    return std::pair{next, next};
  };
  return scan(advance, start, std::tuple{}, {.length = length}).second;
}

Tensor squared_prevalence(const Tensor& rates, const Tensor& start, int64_t length) {
  return sum(square(epidemic(rates, start, length)[{Slice(), 2}]));
}

template <class Step>
Job epidemic_job(const Settings& settings, const Step& step) {
  const Tensor rates = tensor({0.5, 0.2, 0.1}, f64), start = tensor({0.99, 0.01, 0.0, 0.0}, f64);
  const int64_t length = settings.batch.value_or(2000);
  return {.state = [=] { return State{{"rates", rates}, {"start", start}, {"length", tensor(length)}}; },
          .run = steps_of(settings, step, rates, start, length)};
}

Job rk4(const Settings& settings) { return epidemic_job(settings, &epidemic); }
Job rk4_grad(const Settings& settings) { return epidemic_job(settings, value_and_grad(&squared_prevalence)); }

Tensor discounted_squares(const Tensor& x, const Tensor& indices) {
  const auto add = [&](const Tensor& total, const Tensor& i) {
    return std::pair{0.9999 * total + square(x[i]), std::tuple{}};
  };
  return scan(add, zeros({}, f64), indices).first;
}

// The first element's neighbour is the last, at index -1.
Tensor smoothed(const Tensor& x, const Tensor& indices) {
  const auto update = [](const Tensor& u, const Tensor& i) {
    return std::pair{at(u, i).set(0.5 * (u[i - 1] + u[i])), std::tuple{}};
  };
  return scan(update, x, indices).first;
}

template <class Step>
Job indexing_job(const Settings& settings, const Step& step) {
  const Tensor x = random::normal({settings.batch.value_or(32000)}, f64), indices = arange(x.size());
  return {.state = [=] { return State{{"x", x}, {"indices", indices}}; }, .run = steps_of(settings, step, x, indices)};
}

Job indexed(const Settings& settings) { return indexing_job(settings, &discounted_squares); }
Job indexed_grad(const Settings& settings) { return indexing_job(settings, value_and_grad(&discounted_squares)); }
Job carry_write(const Settings& settings) { return indexing_job(settings, &smoothed); }

// The negative log likelihood of a linear state-space model, up to a constant, by Kalman's filter. The noises are the
// diagonals of their covariances.
Tensor kalman_loss(const Tensor& transition, const Tensor& process_noise, const Tensor& sensor_noise,
                   const Tensor& sensor, const Tensor& observations) {
  const Tensor identity = eye(4, f64);
  const Tensor process_covariance = identity * process_noise, sensor_covariance = eye(2, f64) * sensor_noise;
  const auto filter = [&](const std::pair<Tensor, Tensor>& belief, const Tensor& observed) {
    const Tensor state = matmul(transition, belief.first);
    const Tensor covariance = matmul(matmul(transition, belief.second), transpose(transition)) + process_covariance;
    const Tensor cross = matmul(sensor, covariance);
    const Tensor factor = linalg::cholesky(matmul(cross, transpose(sensor)) + sensor_covariance);
    const Tensor residual = linalg::solve_triangular(factor, observed - matmul(sensor, state));
    const Tensor gain = transpose(linalg::solve_triangular(factor, cross));
    const Tensor loss = 0.5 * sum(square(residual)) + sum(log(linalg::diagonal(factor)));
    return std::pair{std::pair{state + matmul(gain, residual), covariance - matmul(gain, transpose(gain))}, loss};
  };
  return sum(scan(filter, std::pair{zeros({4}, f64), identity}, observations).second);
}

// A point drifts in a plane, and the sensor sees its position.
Job kalman_grad(const Settings& settings) {
  const Tensor transition = tensor({{1, 0, 0.1, 0}, {0, 1, 0, 0.1}, {0, 0, 0.95, 0.05}, {0, 0, -0.05, 0.95}}, f64);
  const Tensor process_noise = tensor({0.01, 0.02, 0.1, 0.2}, f64), sensor_noise = tensor({0.5, 0.8}, f64);
  const Tensor sensor = tensor({{1, 0.2, 0, 0}, {0, 1, 0, 0}}, f64);
  const Tensor observations = random::normal({settings.batch.value_or(1000), 2}, f64);
  const State inputs{{"transition", transition},
                     {"process_noise", process_noise},
                     {"sensor_noise", sensor_noise},
                     {"sensor", sensor},
                     {"observations", observations}};
  const auto step = value_and_grad<0, 1, 2>(&kalman_loss);
  return {.state = [=] { return State(inputs); },
          .run = steps_of(settings, step, transition, process_noise, sensor_noise, sensor, observations)};
}

// One explicit step of the heat equation, from the grid and the diffusivity.
using Stencil = Tensor (*)(const Tensor&, const Tensor&);

// The five-point Laplacian, at all but the border.
Tensor inner_laplacian(const Tensor& u) {
  const Slice before({}, -2), inner(1, -1), after(2, {});
  return u[{before, inner}] + u[{after, inner}] + u[{inner, before}] + u[{inner, after}] - 4 * u[{inner, inner}];
}

// Beyond the grid, the temperature is 0.
Tensor by_pad(const Tensor& u, const Tensor& diffusivity) {
  return u + diffusivity * inner_laplacian(pad(u, {{1, 1}, {1, 1}}));
}

// The grid is periodic.
Tensor by_roll(const Tensor& u, const Tensor& diffusivity) {
  return u + diffusivity * (roll(u, 1, 0) + roll(u, -1, 0) + roll(u, 1, 1) + roll(u, -1, 1) - 4 * u);
}

// The border keeps its values.
Tensor by_set(const Tensor& u, const Tensor& diffusivity) {
  const Slice inner(1, -1);
  return at(u, {inner, inner}).set(u[{inner, inner}] + diffusivity * inner_laplacian(u));
}

auto diffusion(Stencil stencil) {
  return [stencil](const Tensor& start, const Tensor& diffusivity, int64_t length) {
    const auto advance = [&](const Tensor& u, std::tuple<>) {
      return std::pair{stencil(u, diffusivity), std::tuple{}};
    };
    return scan(advance, start, std::tuple{}, {.length = length}).first;
  };
}

Tensor final_energy(const Tensor& start, const Tensor& diffusivity, int64_t length) {
  return sum(square(diffusion(by_pad)(start, diffusivity, length)));
}

template <class Step>
Job heat_job(const Settings& settings, const Step& step) {
  const int64_t side = settings.width.value_or(256), length = settings.batch.value_or(100);
  const Tensor start = random::uniform({side, side}, f64), diffusivity = tensor(0.2, f64);
  return {.state = [=] { return State{{"start", start}, {"diffusivity", diffusivity}, {"length", tensor(length)}}; },
          .run = steps_of(settings, step, start, diffusivity, length)};
}

Job heat(const Settings& settings) { return heat_job(settings, diffusion(by_pad)); }
Job heat_roll(const Settings& settings) { return heat_job(settings, diffusion(by_roll)); }
Job heat_set(const Settings& settings) { return heat_job(settings, diffusion(by_set)); }
Job heat_grad(const Settings& settings) { return heat_job(settings, value_and_grad<0, 1>(&final_energy)); }

// The gravity on a unit mass at each body. It is softened, so that a body does not pull itself.
Tensor gravity(const Tensor& positions, const Tensor& masses) {
  const Tensor offsets = expand_dims(positions, 0) - expand_dims(positions, 1);
  const Tensor squared_distances = sum(square(offsets), -1) + 0.01;
  const Tensor pulls = masses / (squared_distances * sqrt(squared_distances));
  return sum(expand_dims(pulls, -1) * offsets, 1);
}

Job nbody(const Settings& settings) {
  const int64_t bodies = settings.batch.value_or(1000);
  const Tensor positions = random::normal({bodies, 3}, f64), masses = random::uniform({bodies}, 0.5, 1.5, f64);
  return {.state = [=] { return State{{"positions", positions}, {"masses", masses}}; },
          .run = steps_of(settings, &gravity, positions, masses)};
}

constexpr Workload table[] = {
    {"rk4", "2,000 Runge-Kutta steps of an SEIR model in a scan, with a state of 4 joined by stack", rk4},
    {"rk4-grad", "a loss on the trajectory of rk4, and its gradient for the 3 rates", rk4_grad},
    {"indexed", "a scan of 32,000 steps that reads x[i] into a scalar carry", indexed},
    {"indexed-grad", "the result of indexed, and its gradient for x", indexed_grad},
    {"carry-write", "a scan of 32,000 steps that updates one element of a vector carry", carry_write},
    {"kalman-grad", "the likelihood of 1,000 steps of a Kalman filter, and its gradient for the model", kalman_grad},
    {"heat", "100 steps of a five-point stencil on 256x256, by pad and slices", heat},
    {"heat-roll", "the stencil of heat on a periodic grid, by roll", heat_roll},
    {"heat-set", "the stencil of heat inside a fixed border, by at().set", heat_set},
    {"heat-grad", "a loss on the result of heat, and its gradient for the start and the diffusivity", heat_grad},
    {"nbody", "the forces between 1,000 bodies in 3 dimensions, by broadcasting", nbody},
};

}  // namespace

std::span<const Workload> loop_workloads() { return table; }

}  // namespace reel::bench
