// The eight-schools example against quadrature, which integrates the effects out and leaves mu and tau.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <sstream>
#include <string>

#include "examples/support/program.h"

namespace reel::examples {
namespace {

void expect_row(const std::string& table, const std::string& name, double exact_mean, double exact_sd, double error) {
  const size_t line = table.find("\n" + name + " ");
  REQUIRE(line != std::string::npos);
  std::istringstream row(table.substr(line + 1 + name.size()));
  double mean = 0, sd = 0, quantile = 0, mean_error = 0, sd_error = 0;
  row >> mean >> sd >> quantile >> quantile >> quantile >> mean_error >> sd_error;
  CHECK(std::abs(mean - exact_mean) < 4 * mean_error);
  CHECK(std::abs(sd - exact_sd) < 4 * sd_error);
  CHECK(std::max(mean_error, sd_error) < error);
}

void expect_posterior(const std::vector<std::string>& command, double largest_error) {
  const ProgramResult result = run_program(command, ".");
  INFO(result.output);
  REQUIRE(result.status == 0);
  expect_row(result.output, "mu", 4.397, 3.318, largest_error);
  expect_row(result.output, "tau", 3.598, 3.220, largest_error);
  CHECK(result.output.find("\ntheta[7] ") != std::string::npos);
}

TEST_CASE("the eight schools have the posterior of quadrature") {
  expect_posterior({"examples/eight_schools"}, 0.2);
  // tau has a heavy tail, in which a single draw can double the error of its sd in a shorter run.
  expect_posterior({"examples/eight_schools", "--draws=100000"}, 0.03);
  expect_posterior({"examples/eight_schools", "--eager", "--chains=2", "--warmup=300"}, 0.3);
}

}  // namespace
}  // namespace reel::examples
