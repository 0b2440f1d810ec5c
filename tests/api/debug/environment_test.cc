// The tools as the environment switches them on, in a program of its own.
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <fstream>
#include <nlohmann/json.hpp>

#include "examples/support/program.h"
#include "tests/api/files.h"

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::EndsWith;
using namespace reel::examples;

namespace {

ProgramResult run_with(const std::string& setting) {
  return run_program({"env", setting, "tests/api/debug/planted"}, ".");
}

}  // namespace

TEST_CASE("REEL_NAN_GUARD names the line of a sqrt at 0 deep inside a traced training step", "[cpu]") {
  const auto [status, output] = run_with("REEL_NAN_GUARD=1");
  const std::string line = std::to_string(std::stoi(output.substr(output.find_first_of("0123456789"))));
  CHECK(status == 1);
  CHECK_THAT(output, ContainsSubstring("NaN guard: the gradient of sqrt made an infinity") &&
                         ContainsSubstring("input 1: f32[4, 8] from 0 to ") &&
                         ContainsSubstring("sqrt was called at tests/api/debug/planted.cc:" + line + ","));
}

TEST_CASE("a tool that is not asked for prints nothing", "[cpu]") {
  for (const char* setting : {"REEL_NAN_GUARD=0", "REEL_NAN_GUARD=", "REEL_PROFILE=off", "REEL_LOG="}) {
    const auto [status, output] = run_with(setting);
    CHECK(status == 0);
    CHECK(std::ranges::count(output, '\n') == 2);
    CHECK_THAT(output, EndsWith("finished\n"));
  }
}

TEST_CASE("REEL_PROFILE prints a table at exit, and writes the trace that it names", "[cpu]") {
  CHECK_THAT(run_with("REEL_PROFILE=1").output,
             ContainsSubstring("adamw_update") && ContainsSubstring("peak memory on cpu"));

  const reel::testing::TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "a trace.json";
  REQUIRE(run_with("REEL_PROFILE=" + path.string()).status == 0);
  const auto is_update = [](const nlohmann::json& event) { return event.at("name") == "adamw_update"; };
  const nlohmann::json events = nlohmann::json::parse(std::ifstream(path)).at("traceEvents");
  CHECK(std::count_if(events.begin(), events.end(), is_update) == 3L * 6);

  const auto [status, output] = run_with("REEL_PROFILE=" + (folder.path() / "absent/trace.json").string());
  CHECK(status == 0);
  CHECK_THAT(output, ContainsSubstring("REEL_PROFILE: save_trace: cannot write") && ContainsSubstring("absent"));
}

TEST_CASE("REEL_LOG=trace lists what runs", "[cpu]") {
  CHECK_THAT(run_with("REEL_LOG=trace").output,
             ContainsSubstring("[trace] cross_entropy(f32[4, 2], i64[4]) on cpu: Highway"));
}
