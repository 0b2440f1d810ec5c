// Reel's side of benchmarks/compare-table, asked as that command asks it.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "examples/support/program.h"

using Catch::Matchers::ContainsSubstring;
using Json = nlohmann::json;
using namespace reel;

namespace {

std::filesystem::path scratch(const std::string& name) {
  const char* folder = std::getenv("TEST_TMPDIR");
  REQUIRE(folder != nullptr);
  return std::filesystem::path(folder) / name;
}

std::vector<Json> replies(const std::vector<Json>& requests) {
  {
    std::ofstream file(scratch("requests"));
    for (const Json& request : requests) file << request << '\n';
  }
  const auto result =
      examples::run_program({"sh", "-c", R"(exec benchmarks/table-rows <"$TEST_TMPDIR/requests")"}, ".");
  INFO(result.output);
  REQUIRE(result.status == 0);
  std::vector<Json> found;
  std::istringstream lines(result.output);
  for (std::string line; std::getline(lines, line);) found.push_back(Json::parse(line));
  REQUIRE(found.size() == requests.size());
  return found;
}

Json load(const std::string& row) {
  const std::filesystem::path file = scratch("inputs.safetensors");
  io::save_safetensors(file, {{"0", tensor({1.0, 2.0})}, {"1", tensor({3.0, 4.0})}, {"seed", tensor({10.0, 100.0})}});
  return {{"ask", "load"}, {"row", row}, {"file", file.string()}};
}

Json results(bool backward) { return {{"ask", "results"}, {"backward", backward}, {"count", 8}}; }

}  // namespace

TEST_CASE("a row gives its time, its profile, its output and its gradients, and keeps its inputs") {
  const std::vector<Json> found = replies({load("multiply"),
                                           {{"ask", "time"}, {"backward", false}, {"ms", 1}},
                                           {{"ask", "profile"}, {"backward", true}},
                                           results(false),
                                           results(true)});
  CHECK(found[1].at("answer").get<double>() > 0);
  CHECK_THAT(found[2].at("answer").get<std::string>(), ContainsSubstring("multiply(f32[2], f32[2])"));
  CHECK(found[3].at("answer").dump() == "[[3.0,8.0]]");
  CHECK(found[4].at("answer").dump() == "[[30.0,400.0],[10.0,200.0]]");
}

TEST_CASE("a request that fails gets its error, and later requests are answered") {
  const std::vector<Json> found = replies({load("no_such_row"), results(false), load("add"), results(false)});
  CHECK_THAT(found[0].at("error").get<std::string>(), ContainsSubstring("has no row no_such_row"));
  CHECK_THAT(found[1].at("error").get<std::string>(), ContainsSubstring("no row is loaded"));
  CHECK(found[3].at("answer").dump() == "[[4.0,6.0]]");
}
