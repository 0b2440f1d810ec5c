#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

#include "reel/reel.h"
#include "tests/api/files.h"
#include "tests/support/expect.h"

using Catch::Matchers::ContainsSubstring;
using namespace reel;
using namespace reel::testing;

namespace {

debug::ProfileRow row_of(const debug::Profiler& profiler, const std::string& name) {
  for (const debug::ProfileRow& row : profiler.rows()) {
    if (row.name == name) return row;
  }
  return {};
}

// The runs of kernels in the trace.
std::vector<nlohmann::json> runs_of(const debug::Profiler& profiler) {
  const TemporaryFolder folder;
  profiler.save_trace(folder.path() / "trace.json");
  const nlohmann::json trace = nlohmann::json::parse(std::ifstream(folder.path() / "trace.json"));
  std::vector<nlohmann::json> runs;
  for (const nlohmann::json& event : trace.at("traceEvents")) {
    if (event.at("ph") == "X") runs.push_back(event);
  }
  return runs;
}

}  // namespace

TEST_CASE("the profiler counts each op's calls and bytes, between its start and its stop") {
  const Tensor a = random::normal({100, 10}), b = random::normal({10});
  exp(a);
  debug::Profiler profiler;
  for (int i = 0; i < 3; ++i) exp(a + b);
  exp(b);
  profiler.stop();
  exp(a);

  REQUIRE(profiler.rows().size() == 2);
  CHECK(profiler.rows()[0].seconds >= profiler.rows()[1].seconds);
  const debug::ProfileRow added = row_of(profiler, "add");
  CHECK((added.calls == 3 && added.bytes == 3L * 4 * 2010 && added.seconds > 0 && added.device == a.device()));
  CHECK(row_of(profiler, "exp").calls == 4);
  CHECK_THAT(profiler.table(), ContainsSubstring("  exp\n") && ContainsSubstring("peak memory on "));
  profiler.reset();
  CHECK(profiler.rows().empty());
}

TEST_CASE("the profiler can keep shapes apart, and two may run at once") {
  const Tensor a = random::normal({3}), b = random::normal({2, 2});
  const debug::Profiler all, apart({.by_shape = true});
  for (const Tensor& x : {a, a, b}) exp(x);
  CHECK(row_of(all, "exp").calls == 3);
  CHECK(row_of(apart, "exp(f32[3])").calls == 2);
  CHECK(row_of(apart, "exp(f32[2, 2])").calls == 1);
}

TEST_CASE("the profiler sees the fused kernels of a graph and of its loops, and changes no result") {
  const auto f = trace([](const Tensor& x, const Tensor& rows) {
    return scan([](const Tensor& h, const Tensor& row) { return std::pair{tanh(h * row), std::tuple{}}; }, exp(sin(x)),
                rows)
        .first;
  });
  const Tensor x = random::normal({5000}), rows = random::normal({7, 5000}), before = f(x, rows);
  const debug::Profiler profiler;
  f(x, rows);
  expect_equal(f(x, rows), before);
  CHECK(row_of(profiler, "fused[sin exp]").calls == 2);
  CHECK(row_of(profiler, "fused[multiply tanh]").calls == 2L * 7);
  CHECK(f.trace_count() == 1);

  // A loop of small ops is one piece of machine code, on a processor for which there is any.
  f(x[Slice(0, 50)], rows[{Slice(), Slice(0, 50)}]);
  CHECK(row_of(profiler, "fused[sin exp scan]").calls + row_of(profiler, "fused[sin exp]").calls == 3);
}

TEST_CASE("the profiler's peak is the most that was held while a kernel ran") {
  const Tensor x = random::normal({1 << 16});
  const size_t held = memory::stats().bytes_in_use;
  const debug::Profiler profiler;
  {
    const Tensor first = exp(x), second = sin(x);
  }
  cos(x);
  CHECK(profiler.peak_bytes() == held + 2 * x.spec().bytes());
}

TEST_CASE("the trace has the runs in order, a track for each thread, and any name as text", "[cpu]") {
  static const CustomOp odd({.name = "a \"b\"\\\n\xff",
                             .shape_rule = [](auto, auto) { return std::vector{OutputSpec{{}, DType::f32}}; },
                             .cpu = [](const KernelArguments& on) { on.output<float>()[0] = 1; }});
  const Tensor x = random::normal({5});
  const debug::Profiler profiler, limited({.max_events = 2});
  odd({exp(x)});
  std::thread([&] { sin(x); }).join();

  const std::vector<nlohmann::json> runs = runs_of(profiler);
  REQUIRE(runs.size() == 3);
  CHECK(runs[0].at("args").at("call") == "exp(f32[5]) on cpu");
  CHECK(runs[1].at("name") == "a \"b\"\\\n\uFFFD");
  CHECK(runs[0].at("ts").get<double>() + runs[0].at("dur").get<double>() <= runs[1].at("ts").get<double>());
  CHECK((runs[0].at("tid") == runs[1].at("tid") && runs[1].at("tid") != runs[2].at("tid")));
  CHECK(runs_of(limited).size() == 2);
  CHECK(limited.rows().size() == 3);
  expect_error([&] { profiler.save_trace("/dev/null/trace.json"); }, {"save_trace", "/dev/null/trace.json"});
}

TEST_CASE("profilers may come and go while other threads compute") {
  const Tensor x = random::normal({64});
  const auto f = trace([](const Tensor& y) { return tanh(y) * 2; });
  const std::vector<float> expected = f(x).to_vector<float>();
  std::atomic<int> wrong = 0;
  {
    std::vector<std::jthread> threads;
    threads.reserve(2);
    for (int i = 0; i < 2; ++i) {
      threads.emplace_back([&] {
        for (int call = 0; call < 200; ++call) wrong += f(x + 0).to_vector<float>() == expected ? 0 : 1;
      });
    }
    for (int i = 0; i < 50; ++i) debug::Profiler().table();
  }
  CHECK(wrong == 0);
}
