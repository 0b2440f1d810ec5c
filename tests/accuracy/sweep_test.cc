// Holds the f32 error of each fast path, eager and traced, to 1.5 times PyTorch's, and prints the ratios.
//
// An error is the norm of the difference from Reel's f64 result. That comes from other kernels, and must have the norm
// of PyTorch's f64 result.

#include <fmt/format.h>
#include <hwy/targets.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <cstdlib>

#include "reel/reel.h"
#include "tests/accuracy/case.h"

namespace reel::testing {
namespace {

// PyTorch computes a few ops in f64, such as `var`. An error below that of one rounding to f32 passes in any case.
double limit_for(double pytorch_error) { return std::max(1.5 * pytorch_error, 0x1p-24); }

double norm_of(const Tensor& x) { return std::sqrt(sum(square(x)).item<double>()); }

void check(const AccuracyCase& c) {
  std::vector<Tensor> inputs, wide_inputs;
  for (const NoiseSpec& spec : c.inputs) {
    inputs.push_back(noise(spec, inputs.size() + 1));
    wide_inputs.push_back(inputs.back().astype(DType::f64));
  }
  const Shape shape = c(inputs).shape();
  const Tensor cotangent = noise({{shape.begin(), shape.end()}}, 0);
  const auto evaluate = [&](const std::vector<Tensor>& x, const Tensor& seed) {
    if (c.results.size() == 1) return std::vector{c(x)};
    GradientTape tape;
    tape.watch(x);
    const Tensor y = c(x);
    std::vector<Tensor> results = tape.gradient(y, x, seed);
    results.insert(results.begin(), y);
    return results;
  };
  const std::vector<Tensor> exact = evaluate(wide_inputs, cotangent.astype(DType::f64));
  const std::vector<Tensor> eager = evaluate(inputs, cotangent), traced = trace(evaluate)(inputs, cotangent);

  std::string ratios;
  for (size_t i = 0; i < c.results.size(); ++i) {
    const auto [norm, pytorch_error] = c.results[i];
    const double eager_error = norm_of(eager[i].astype(DType::f64) - exact[i]) / norm,
                 traced_error = norm_of(traced[i].astype(DType::f64) - exact[i]) / norm;
    INFO(c.name() << (i == 0 ? ": the value" : fmt::format(": the gradient of input {}", i - 1)));
    CHECK(std::abs(norm_of(exact[i]) / norm - 1) < 1e-11);
    CHECK(eager_error <= limit_for(pytorch_error));
    CHECK(traced_error <= limit_for(pytorch_error));
    const double error = std::max(eager_error, traced_error);
    ratios += fmt::format(" {:.2f}", error == 0 ? 0 : error / pytorch_error);
  }
  fmt::print("{}:{}\n", c.name(), ratios);
}

void sweep(bool quick) {
  // Reel's own loops follow the limit that the test's rule sets for oneDNN.
  if (std::getenv("ONEDNN_MAX_CPU_ISA")) hwy::DisableTargets(HWY_AVX3);
  set_thread_count(2);  // As PyTorch had.
  const std::vector<AccuracyCase> cases = accuracy_cases();
  REQUIRE(!cases.empty());
  for (const AccuracyCase& c : cases) {
    if (c.quick == quick) check(c);
  }
}

}  // namespace

TEST_CASE("f32 is about as accurate as PyTorch's, on a case of each kind", "[quick]") { sweep(true); }

TEST_CASE("f32 is about as accurate as PyTorch's, on the layers of real models", "[long]") { sweep(false); }

}  // namespace reel::testing
