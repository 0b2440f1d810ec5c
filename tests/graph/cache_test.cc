// Which calls a graph serves, and when a function is traced again.
#include <reel/reel.h>
#include <unistd.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <cstdio>
#include <string>

#include "tests/graph/side_by_side.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

const Program doubled = [](const List& x) { return List{2 * concat(x)}; };

std::string standard_error_of(const std::function<void()>& action) {
  std::FILE* file = std::tmpfile();
  REQUIRE(file);
  const int original = dup(STDERR_FILENO);
  REQUIRE(original >= 0);
  dup2(fileno(file), STDERR_FILENO);
  CHECK_NOTHROW(action());
  dup2(original, STDERR_FILENO);
  close(original);
  std::string text(4096, '\0');
  text.resize(std::max<ssize_t>(pread(fileno(file), text.data(), text.size(), 0), 0));
  std::fclose(file);
  return text;
}

TEST_CASE("batches of 209, 163 and 209 rows take two traces") {
  const auto f = trace(doubled);
  CHECK(f.retrace_reason().empty());
  for (const int64_t rows : {209, 163, 209}) expect_equal(f(List{ones({rows, 3})})[0], full({rows, 3}, 2.0));
  CHECK(f.trace_count() == 2);
  CHECK(f.graph_count() == 2);
  CHECK(f.retrace_reason() == "argument 0 changed from f32[209, 3] to f32[163, 3]");
}

TEST_CASE("dtypes and the structure of a tree are part of the key, and values and strides are not") {
  const auto f = trace(doubled);
  expect_equal(f(List{tensor({{1, 2}, {3, 4}})})[0], tensor({{2, 4}, {6, 8}}));
  expect_equal(f(List{transpose(tensor({{1, 2}, {3, 4}}))})[0], tensor({{2, 6}, {4, 8}}));
  expect_equal(f(List{broadcast_to(tensor(5), {2, 2})})[0], full({2, 2}, 10));
  expect_equal(f(List{reshape(arange(8), {4, 2})[Slice({}, {}, -2)]})[0], tensor({{12, 14}, {4, 6}}));
  CHECK(f.trace_count() == 1);
  expect_equal(f(List{ones({2, 2})})[0], full({2, 2}, 2.0));
  CHECK(f.retrace_reason() == "argument 0 changed from i64[2, 2] to f32[2, 2]");
  expect_equal(f(List{ones({2, 2}), ones({2, 2})})[0], full({4, 2}, 2.0));
  CHECK(f.retrace_reason() == "argument 0 changed from a size of 1 to a size of 2");
}

TEST_CASE("plain arguments are part of the key") {
  const auto f = trace([](const Tensor& x, double factor, const std::string& how, std::optional<int> axis) {
    const Tensor y = how == "divide" ? x / factor : x * factor;
    return axis ? sum(y, *axis) : y;
  });
  const Tensor x = tensor({1.0, 2.0});
  const auto call = [&](double factor, const std::string& how, std::optional<int> axis = {}) {
    return f(x, factor, how, axis);
  };
  expect_equal(call(2, "multiply"), tensor({2.0, 4.0}));
  expect_equal(call(4, "multiply"), tensor({4.0, 8.0}));
  CHECK(f.retrace_reason() == "argument 1 changed from 2 to 4");
  expect_equal(call(4, "divide"), tensor({0.25, 0.5}));
  CHECK(f.retrace_reason() == R"(argument 2 changed from "multiply" to "divide")");
  expect_equal(call(4, "divide", 0), tensor(0.75));
  expect_equal(call(2, "multiply"), tensor({2.0, 4.0}));
  CHECK(f.trace_count() == 4);
  expect_equal(call(0.0, "divide"), full({2}, INFINITY));
  expect_equal(call(-0.0, "divide"), full({2}, -INFINITY));
}

TEST_CASE("a Variable as an argument is used by reference, and a function may give nothing") {
  const auto add_to = trace([](const Variable& a, const Variable& b) {
    a.assign_add(1);
    b.assign_add(a);
  });
  const Variable u(tensor(0)), v(tensor(10));
  add_to(u, v);
  add_to(u, v);
  CHECK(add_to.trace_count() == 1);
  expect_equal(stack({u, v}), tensor({2, 13}));
  add_to(v, u);
  expect_equal(stack({u, v}), tensor({16, 14}));
  add_to(u, u);
  expect_equal(u, tensor(34));
}

struct Line {
  Tensor slope, offset;
  auto fields() { return std::tie(slope, offset); }
};

TEST_CASE("structs and maps go in and come out") {
  using Points = std::map<std::string, Tensor>;
  const auto f = trace([](const Line& line, Points points) {
    for (auto& [name, x] : points) x = line.slope * x + line.offset;
    return std::pair{Line{1 / line.slope, -line.offset / line.slope}, points};
  });
  for (const std::string name : {"a", "b", "a"}) {
    const auto [inverse, images] = f(Line{tensor(2.0), tensor(6.0)}, Points{{name, tensor(1.0)}});
    expect_equal(inverse.slope, tensor(0.5));
    expect_equal(inverse.offset, tensor(-3.0));
    expect_equal(images.at(name), tensor(8.0));
  }
  CHECK(f.trace_count() == 2);
}

TEST_CASE("the same tensor twice, and then two different ones") {
  const Program f = gradient_of([](const List& x) { return List{x[0] - 3 * x[1]}; });
  const Program replay = traced(f);
  const Tensor a = noise({3}), b = noise({3});
  for (const List& arguments : {List{a, a}, List{a, b}, List{b, b}, List{b, a}}) {
    expect_all_close(replay(arguments), f(arguments));
  }
}

TEST_CASE("a graph serves the modes that its body read") {
  const Mode read("gain", 2), unread("other", 0);
  const auto f = trace(Program([&](const List& x) { return List{x[0] * read.get()}; }));
  const auto gain = [&] { return f(List{tensor(1)})[0].item<int64_t>(); };
  CHECK(gain() == 2);
  unread.set(1);
  CHECK(gain() == 2);
  read.set(3);
  CHECK(gain() == 3);
  CHECK(f.retrace_reason() == "the mode 'gain' changed from 2 to 3");
  read.set(2);
  CHECK(gain() == 2);
  CHECK(f.trace_count() == 2);

  SECTION("also if it read them in a branch, or through another graph function") {
    const Program outer = traced([&](const List& x) { return cond(x[0], [&] { return f(x); }, [&] { return x; }); });
    for (const int64_t value : {2, 3, 4, 2}) {
      read.set(value);
      expect_equal(outer({tensor(1)})[0], tensor(value));
    }
  }
  SECTION("and a replay sets the modes that the body set") {
    const Program toggle = traced([&](const List&) {
      read.set(5 - read.get());
      return List{};
    });
    for (const int64_t expected : {3, 2, 3, 2}) {
      toggle({});
      CHECK(read.get() == expected);
    }
  }
}

TEST_CASE("1000 shapes leave a bounded cache, and one warning") {
  const auto f = trace(doubled);
  const std::string log = standard_error_of([&] {
    for (int64_t size = 1; size <= 1000; ++size) f(List{ones({size})});
  });
  CHECK(f.trace_count() == 1000);
  CHECK(f.graph_count() == TraceOptions().max_graphs);
  INFO(log);
  CHECK(std::ranges::count(log, '\n') == 1);
  CHECK(log.find("argument 0 changed from f32[32] to f32[33]") != std::string::npos);
}

TEST_CASE("the least recently used graph makes way") {
  const auto f = trace(doubled, {.max_graphs = 2});
  CHECK(standard_error_of([&] {
          for (const int64_t size : {1, 2, 1, 2, 1}) f(List{ones({size})});
        }).empty());
  standard_error_of([&] { f(List{ones({3})}); });
  f(List{ones({1})});
  CHECK(f.trace_count() == 3);
  f(List{ones({2})});
  CHECK(f.trace_count() == 4);
}

TEST_CASE("bad options are refused") {
  expect_error([] { trace(doubled, {.max_graphs = 0}); }, {"max_graphs"});
  expect_error([] { trace(doubled, {.tolerance = NAN}); }, {"tolerance"});
}

TEST_CASE("a GraphFunction runs its graph, and checks its arguments") {
  const GraphFunction f = trace(doubled).graph(List{ones({2})});
  expect_equal(f({tensor({1.0, 4.0})})[0], tensor({2.0, 8.0}));
  expect_error([&] { f({}); }, {"0 arguments", "takes 1"});
  expect_error([&] { f({ones({3})}); }, {"argument 0", "f32[3]", "f32[2]"});
}

}  // namespace
}  // namespace reel::testing
