// The Dirichlet-process mixture recovers the clusters that were planted.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <string>

#include "examples/support/program.h"

namespace reel::examples {
namespace {

TEST_CASE("the mixture has the planted number of clusters, with their weights and centres") {
  using Arguments = std::vector<std::string>;
  const ProgramResult result =
      run_program(GENERATE(Arguments{"examples/mixture"}, Arguments{"examples/mixture", "--seed=1"},
                           Arguments{"examples/mixture", "--seed=2", "--steps=4000", "--eager"}),
                  ".");
  INFO(result.output);
  REQUIRE(result.status == 0);
  const auto figure = [&](const std::string& label) {
    REQUIRE(result.output.find(label) != std::string::npos);
    return std::stod(result.output.substr(result.output.find(label) + label.size()));
  };
  CHECK(figure("clusters found:") == 5);
  // About four standard errors of the 2,000 points themselves.
  CHECK(figure("error of a weight:") < 0.045);
  CHECK(figure("error of a centre:") < 0.17);
}

}  // namespace
}  // namespace reel::examples
