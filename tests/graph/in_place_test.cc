// Loops and branches write parts of carries and Variables in place, copy no carry between steps, and can be undone.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <functional>
#include <random>
#include <string>

#include "tests/graph/kernel_meter.h"
#include "tests/graph/side_by_side.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

// Gives the new carries, and then any ys.
using Body = std::function<List(const List& carries, const Tensor& i)>;

List scanned(int64_t length, const List& carries, const Body& body, bool reverse = false) {
  const auto step = [&](const List& now, const Tensor& i) {
    const List all = body(now, i);
    return std::pair{List(all.begin(), all.begin() + std::ssize(now)), List(all.begin() + std::ssize(now), all.end())};
  };
  auto [results, ys] = scan(step, carries, arange(length), {.reverse = reverse});
  results.insert(results.end(), ys.begin(), ys.end());
  return results;
}

List whiled(int64_t length, List carries, const Body& body) {
  carries.push_back(tensor(0));
  const auto step = [&](const List& now) {
    List next = body({now.begin(), now.end() - 1}, now.back());
    next.resize(now.size() - 1);
    next.push_back(now.back() + 1);
    return next;
  };
  carries = while_loop([&](const List& now) { return now.back() < length; }, step, carries);
  carries.pop_back();
  return carries;
}

// Nests the control flow that the letters name, outermost first: scan, while_loop and cond. The innermost body gets a
// number that differs in every run.
List nested(const std::string& letters, const List& carries, const Tensor& position, const Body& body) {
  if (letters.empty()) return body(carries, position);
  const Body inner = [&](const List& now, const Tensor& i) {
    return nested(letters.substr(1), now, position * 3 + i, body);
  };
  if (letters[0] == 's') return scanned(3, carries, inner);
  if (letters[0] == 'w') return whiled(3, carries, inner);
  return cond(position % 3 != 1, [&] { return inner(carries, tensor(2)); }, [&] { return carries; });
}

constexpr int64_t large = 20'000;
constexpr size_t large_bytes = large * sizeof(double);

TEST_CASE("control flow writes a part of a Variable in place, and takes it back if the call throws", "[cpu]") {
  const std::string letters = GENERATE("", "s", "w", "c", "sc", "cs", "ws", "wc", "scw", "cc");
  CAPTURE(letters);
  const Variable table(noise({large / 4, 4})), count(tensor(0));
  // The first limit fails a late write, and the second fails the call after all the writes.
  const Program f = [&](const List& limits) {
    nested(letters, {}, limits[2], [&](const List&, const Tensor& i) {
      count.assign_add(1);
      at(table, i % 5).assign(table.value()[i + 1] + 1);
      at(table, where(count.value() > limits[0], large, i + 2)).assign_add(0.5);
      return List{};
    });
    return List{take(table.value(), limits[1], 0)};
  };
  const List fine{tensor(1'000'000), tensor(3), tensor(0)};
  expect_traced_as_eager(f, fine, {table, count});

  KernelMeter meter;
  const Program compiled = traced(f);
  CHECK(meter.of([&] { compiled(fine); }).new_bytes < large_bytes / 4);

  count.assign(tensor(0));
  compiled(fine);
  const auto writes = count.value().item<int64_t>();
  const Tensor before = table.value() + 0;
  for (const List& bad : {List{tensor(2 * writes - 1), fine[1], fine[2]}, List{fine[0], tensor(large), fine[2]}}) {
    expect_error([&] { compiled(bad); }, {"out of range"});
    expect_equal(table, before);
    expect_equal(count, tensor(writes));
  }
}

TEST_CASE("the undo log of a long loop holds at most two copies of the Variable", "[cpu]") {
  const bool whole = GENERATE(false, true);
  const Variable table(noise({1000}));
  const Program f = traced([&](const List& x) {
    scanned(5000, {}, [&](const List&, const Tensor& i) {
      at(table, i % 1000).assign_add(1);
      if (whole) cond(i == 3, [&] { table.assign(flip(table, 0)); }, [] {});
      return List{};
    });
    return List{take(table.value(), x[0], 0)};
  });
  for (int call = 0; call < 2; ++call) f({tensor(0)});  // These trace the function.
  const Tensor before = table.value() + 0;
  const size_t held = memory::stats().bytes_in_use;
  memory::reset_peak();
  expect_error([&] { f({tensor(1000)}); }, {"index 1000"});
  CHECK(memory::stats().peak_bytes_in_use - held <= 2 * before.spec().bytes());
  expect_equal(table, before);
}

TEST_CASE("control flow writes a part of a carry in place, whatever it reads of the old value") {
  const std::string letters = GENERATE("s", "w", "sc", "ws", "scw");
  const size_t kind = GENERATE(0, 1, 2, 3);
  CAPTURE(letters, kind);
  const Body body = [&](const List& c, const Tensor& i) -> List {
    const Tensor &u = c[0], once = at(u, i).set(u[i + 7]);
    if (kind == 0) return {once, c[1] + once[i + 1]};
    if (kind == 1) return {at(once, i + 7).set(u[i]), c[1]};  // A swap.
    if (kind == 2) return {once, c[1] + u[2] * once[i]};      // A view of the old value outlives the write.
    return {at(u, i).add(u[1]), c[1] + sum(u[Slice(0, 5)])};  // The write itself reads such a view.
  };
  const Program f = [&](const List& x) { return nested(letters, x, tensor(0), body); };
  const List x{noise({large}), number(0)};
  expect_traced_as_eager(f, x);

  KernelMeter meter;
  const Program compiled = traced(f);
  CHECK(meter.of([&] { compiled(x); }).new_bytes < large_bytes * 3 / 2);  // The argument is copied once.
}

TEST_CASE("a loop that cannot run in place copies no carry between its steps") {
  const int64_t length = GENERATE(20, 21);
  const Tensor mix = noise({40, 40}) / 7;
  const List x{noise({40, 40}), noise({40, 40})};
  const Body product = [&](const List& c, const Tensor&) { return List{matmul(mix, c[0]), c[1]}; };
  const Body wave = [&](const List& c, const Tensor&) { return List{c[1], matmul(mix, c[1]) - c[0]}; };
  const Body after = [&](const List& c, const Tensor&) { return List(2, matmul(mix, c[0])); };
  const Body before = [&](const List& c, const Tensor&) { return List{matmul(mix, c[0]), c[0]}; };
  const std::vector<Program> programs{
      [&](const List& y) { return scanned(length, y, product); },
      [&](const List& y) { return whiled(length, y, product); },
      [&](const List& y) { return scanned(length, y, wave); },
      [&](const List& y) { return scanned(length, {y[0]}, after); },
      [&](const List& y) { return scanned(length, {y[0]}, before, /*reverse=*/true); },
  };
  for (const Program& f : programs) {
    CAPTURE(&f - programs.data());
    expect_traced_as_eager(f, x);
    KernelMeter meter;
    const Program compiled = traced(f);
    CHECK(meter.of([&] { compiled(x); }).copied_bytes < 4 * x[0].spec().bytes());
  }
}

// Each carry's next value is drawn from what the carries can become: moved, updated in part or rewritten.
List random_step(uint32_t seed, const List& carries, const Tensor& i, const State& state, int depth) {
  std::mt19937 choices(seed);
  List values = carries;
  const auto pick = [&] { return values[choices() % values.size()]; };
  for (size_t left = choices() % 5; left > 0; --left) {
    const Tensor a = pick(), b = pick();
    const Variable& variable = state[choices() % state.size()];
    const auto inner_seed = static_cast<uint32_t>(choices());
    const Body inner = [&](const List& c, const Tensor& j) {
      return random_step(inner_seed, c, i + j, state, depth + 1);
    };
    const auto add_all = [&](const List& results) {
      for (const Tensor& result : results) values.push_back(result.ndim() == 1 ? result : sum(result, 0) / 4);
    };
    switch (choices() % (depth < 2 ? 11 : 8)) {
      case 0: values.push_back(at(a, i).set(b[i + 1])); break;
      case 1: values.push_back(at(a, i + 2).add(b[3] / 4)); break;
      case 2: values.push_back(sin(a + b)); break;
      case 3: values.push_back(flip(a, 0)); break;
      case 4: values.push_back(variable); break;
      case 5: variable.assign(a); break;
      case 6:
      case 7: at(variable, i).assign(a[i + 3] / 2); break;
      case 8: add_all(scanned(inner_seed % 5, {a, b, pick()}, inner, inner_seed % 2 == 0)); break;
      case 9: add_all(whiled(inner_seed % 4, {a, b}, inner)); break;
      default: add_all(cond(a[i] > 0.137, [&] { return inner({a, b}, i); }, [&] { return List{b, b, a}; }));
    }
  }
  List results;
  while (results.size() <= carries.size()) results.push_back(choices() % 2 == 0 ? values.back() : pick());
  return results;
}

TEST_CASE("random programs that move and update large carries give the same traced as eagerly") {
  for (uint32_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    random::seed(seed);
    const State state{Variable(noise({400})), Variable(noise({400}))};
    const Program f = [&](const List& x) {
      const Body body = [&](const List& c, const Tensor& i) { return random_step(seed, c, i, state, 0); };
      const List carries{x[0], sin(x[1]), state[0]};
      List results = seed % 3 == 0 ? whiled(seed % 4, carries, body) : scanned(seed % 5, carries, body);
      results.push_back(take(state[0].value() + state[1].value(), x[2], 0));
      return results;
    };
    const Program compiled = traced(f);
    expect_alike(compiled, f, {noise({400}), noise({400}), tensor(1)}, state);
    if (default_device() != Device::cpu()) continue;
    const List before{state[0].value() + 0, state[1].value() + 0};
    expect_error([&] { compiled({noise({400}), noise({400}), tensor(400)}); }, {"index 400"});
    for (size_t i = 0; i < state.size(); ++i) expect_equal(state[i], before[i]);
  }
}

}  // namespace
}  // namespace reel::testing
