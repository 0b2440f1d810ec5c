// The loop workloads of reel-bench, compared with plain C++.
#include <array>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "benchmarks/peers/exported.h"
#include "benchmarks/peers/plain_loops.h"
#include "examples/support/program.h"

using Catch::Matchers::WithinAbs;
using Catch::Matchers::WithinRel;
using reel::bench::read_array;
using reel::bench::plain::Array;

namespace {

constexpr size_t exported_steps = 5;

std::filesystem::path exported(const std::string& workload, const std::string& mode, int batch, int width = 13) {
  const char* scratch = std::getenv("TEST_TMPDIR");
  REQUIRE(scratch != nullptr);
  const auto result = reel::examples::run_program(
      {"benchmarks/reel-bench", workload, "--mode=" + mode, "--batch=" + std::to_string(batch),
       "--width=" + std::to_string(width), std::string("--export=") + scratch},
      ".");
  INFO(result.output);
  REQUIRE(result.status == 0);
  return std::filesystem::path(scratch) / workload;
}

// The product of row-major matrices, of which the left has `rows` rows.
Array product(const Array& left, const Array& right, size_t rows) {
  const size_t inner = left.size() / rows, columns = right.size() / inner;
  Array result(rows * columns);
  for (size_t i = 0; i < result.size(); ++i) {
    for (size_t k = 0; k < inner; ++k) result[i] += left[i / columns * inner + k] * right[k * columns + i % columns];
  }
  return result;
}

Array transposed(const Array& matrix, size_t rows) {
  Array result(matrix.size());
  for (size_t i = 0; i < result.size(); ++i) result[i] = matrix[i % rows * (matrix.size() / rows) + i / rows];
  return result;
}

// The transition, the process noise and the sensor noise.
using KalmanModel = std::array<Array, 3>;

// The textbook filter, with an inverse where the workload has a Cholesky factor.
double kalman_loss(const KalmanModel& model, const Array& sensor, const Array& observations) {
  const auto& [transition, process_noise, sensor_noise] = model;
  Array state(4), covariance = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1};
  double loss = 0;
  for (size_t t = 0; t < observations.size(); t += 2) {
    state = product(transition, state, 4);
    covariance = product(product(transition, covariance, 4), transposed(transition, 4), 4);
    for (size_t i = 0; i < 4; ++i) covariance[5 * i] += process_noise[i];

    const Array cross = product(sensor, covariance, 2), expected = product(sensor, state, 2);
    Array s = product(cross, transposed(sensor, 2), 2);
    for (size_t i = 0; i < 2; ++i) s[3 * i] += sensor_noise[i];
    const double det = s[0] * s[3] - s[1] * s[2];
    const Array inverse = {s[3] / det, -s[1] / det, -s[2] / det, s[0] / det};
    const Array error = {observations[t] - expected[0], observations[t + 1] - expected[1]};
    loss += 0.5 * (product(error, product(inverse, error, 2), 1)[0] + std::log(det));

    const Array gain = product(transposed(cross, 2), inverse, 4);
    const Array correction = product(gain, error, 4), explained = product(gain, cross, 4);
    for (size_t i = 0; i < 4; ++i) state[i] += correction[i];
    for (size_t i = 0; i < 16; ++i) covariance[i] -= explained[i];
  }
  return loss;
}

}  // namespace

TEST_CASE("each loop workload gives the results of the same loop in plain C++") {
  const std::string mode = GENERATE("eager", "traced");
  const int batch = GENERATE(1, 37);
  for (const auto& [workload, set_up] : reel::bench::plain::workloads()) {
    CAPTURE(workload, mode, batch);
    const std::filesystem::path folder = exported(workload, mode, batch);
    const auto step = set_up(folder);
    std::vector<Array> arrays;
    Array expected;
    for (size_t count = 0; count < exported_steps; ++count) {
      step(arrays);
      for (const double value : reel::bench::sampled(arrays)) expected.push_back(value);
    }
    const Array results = read_array<double>(folder / "results.f64");
    REQUIRE(results.size() == expected.size());
    for (size_t i = 0; i < results.size(); ++i) {
      REQUIRE_THAT(results[i], WithinRel(expected[i], 1e-11) || WithinAbs(expected[i], 1e-13));
    }
  }
}

TEST_CASE("kalman-grad gives the textbook filter's loss, and its finite differences") {
  const std::filesystem::path folder = exported("kalman-grad", GENERATE("eager", "traced"), 37);
  const auto read = [&](const std::string& name) { return read_array<double>(folder / (name + ".f64")); };
  const KalmanModel model = {read("transition"), read("process_noise"), read("sensor_noise")};
  const Array sensor = read("sensor"), observations = read("observations"), results = read("results");
  REQUIRE(results.size() == exported_steps * (1 + 16 + 4 + 2));
  CHECK_THAT(results[0], WithinRel(kalman_loss(model, sensor, observations), 1e-12));

  constexpr double nudge = 1e-6;
  size_t position = 1;
  for (size_t part = 0; part < model.size(); ++part) {
    for (size_t i = 0; i < model[part].size(); ++i) {
      KalmanModel above = model, below = model;
      above[part][i] += nudge;
      below[part][i] -= nudge;
      const double rise = kalman_loss(above, sensor, observations) - kalman_loss(below, sensor, observations);
      CHECK_THAT(results[position++], WithinAbs(rise / (2 * nudge), 1e-6));
    }
  }
}

TEST_CASE("--batch sets a loop's length or the number of bodies, and --width a grid's side") {
  const std::filesystem::path heat = exported("heat", "traced", 7, 5);
  CHECK(read_array<int64_t>(heat / "length.i64") == std::vector<int64_t>{7});
  CHECK(read_array<double>(heat / "start.f64").size() == 25);
  CHECK(read_array<double>(exported("rk4", "traced", 7) / "results.f64").size() == exported_steps * 7 * 4);
  CHECK(read_array<double>(exported("indexed", "traced", 7) / "x.f64").size() == 7);
  CHECK(read_array<double>(exported("nbody", "traced", 7) / "masses.f64").size() == 7);
}
