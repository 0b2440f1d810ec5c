#include "reel/debug/log.h"

#include <catch2/catch_test_macros.hpp>
#include <string>
#include <vector>

#include "reel/graph/trace.h"
#include "reel/ops/creation.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/view.h"

using namespace reel;
using debug::LogLevel;

namespace {

// The lines of one level that `action` logs when `level` is set.
std::vector<std::string> logged(LogLevel level, LogLevel wanted, const std::function<void()>& action) {
  std::vector<std::string> lines;
  debug::set_log_sink([&](LogLevel given, std::string_view line) {
    if (given == wanted) lines.emplace_back(line);
  });
  debug::set_log_level(level);
  action();
  debug::set_log_level(LogLevel::warn);
  debug::set_log_sink({});
  return lines;
}

}  // namespace

TEST_CASE("the host's sink gets each op and each of a graph's kernels, with its implementation", "[cpu]") {
  const Tensor x = tensor({{1.0, 2.0}});
  const auto traced = trace([](const Tensor& y) { return exp(sin(y)); });
  const auto run = [&] { traced(exp(transpose(x))); };
  run();
  const std::vector<std::string> lines = logged(LogLevel::trace, LogLevel::trace, run);
  REQUIRE(lines.size() == 3);
  CHECK(lines[0] == "transpose(f32[1, 2]) on cpu: a view");
  CHECK(lines[1].starts_with("exp(f32[2, 1]) on cpu: Highway"));
  CHECK(lines[2].starts_with("fused[sin exp](f32[2, 1]) on cpu: "));
  CHECK(logged(LogLevel::debug, LogLevel::trace, run).empty());
}

TEST_CASE("the level debug names a kernel once, as it is prepared") {
  const Tensor x = ones({3, 5, 7});
  const std::vector<std::string> lines = logged(LogLevel::debug, LogLevel::debug, [&] {
    for (int i = 0; i < 2; ++i) cos(x);
  });
  REQUIRE_FALSE(lines.empty());
  CHECK(std::ranges::count_if(
            lines, [](const std::string& line) { return line.starts_with("prepared cos(f32[3, 5, 7])"); }) == 1);
}

TEST_CASE("warnings reach the sink, unless the log is off") {
  const auto retrace = [] {
    const auto traced = trace([](const Tensor& y) { return y; }, {.max_graphs = 1});
    for (const int64_t size : {1, 2}) traced(ones({size}));
  };
  CHECK(logged(LogLevel::warn, LogLevel::warn, retrace).size() == 1);
  CHECK(logged(LogLevel::off, LogLevel::warn, retrace).empty());
}
