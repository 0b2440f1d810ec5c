// The language model's workloads in reel-bench, on few tokens.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "benchmarks/peers/exported.h"
#include "examples/support/program.h"

namespace {

std::vector<double> results_of(const std::string& workload, const std::string& mode) {
  const char* scratch = std::getenv("TEST_TMPDIR");
  REQUIRE(scratch != nullptr);
  const auto result = reel::examples::run_program(
      {"benchmarks/reel-bench", workload, "--batch", "3", "--mode", mode, "--export", scratch}, ".");
  INFO(result.output);
  REQUIRE(result.status == 0);
  return reel::bench::read_array<double>(std::filesystem::path(scratch) / workload / "results.f64");
}

}  // namespace

TEST_CASE("every traced step in 4 bits gives the logits of the first step in f32, since the weights are exact") {
  const std::vector<double> wide = results_of("llama-f32", "eager"), narrow = results_of("llama-4bit", "traced");
  REQUIRE(narrow.size() == wide.size());
  REQUIRE(wide.size() > 5000);
  double largest = 0;
  for (size_t i = 0; i < narrow.size(); ++i)
    largest = std::max(largest, std::abs(narrow[i] - wide[i % (wide.size() / 5)]));
  CHECK(std::ranges::all_of(narrow, [](double logit) { return std::isfinite(logit); }));
  CHECK(std::ranges::max(wide) > 1);
  CHECK(largest < 1e-4);
}

TEST_CASE("the adapters start near the loss of a uniform guess, and lower it") {
  const std::vector<double> losses = results_of("llama-lora", "traced");
  REQUIRE(losses.size() == 5);
  CHECK_THAT(losses[0], Catch::Matchers::WithinAbs(std::log(49152.0), 1));
  CHECK(losses[4] < losses[0] - 0.1);
}
