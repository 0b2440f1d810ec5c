// cond, while_loop and scan, eagerly and traced, against mathematics.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "tests/graph/side_by_side.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

using Unary = std::function<Tensor(const Tensor&)>;
using Step = std::function<std::pair<Tensor, List>(const Tensor& carry, const List& x)>;

// These keep the number of instantiations low.
Tensor choose(const Tensor& predicate, const Unary& if_true, const Unary& if_false, const Tensor& x) {
  return cond(predicate, if_true, if_false, x);
}
Tensor iterate(const Unary& goes_on, const Unary& body, const Tensor& x) { return while_loop(goes_on, body, x); }
List run_scan(const Step& step, const Tensor& initial, const List& xs, const ScanOptions& options = {}) {
  auto [carry, results] = scan(step, initial, xs, options);
  results.insert(results.begin(), carry);
  return results;
}

Program as_program(const Unary& f) {
  return [f](const List& x) { return List{f(x[0])}; };
}

Program derivative(const Program& f) {
  return [f](const List& x) {
    GradientTape tape;
    tape.watch(x);
    return tape.gradient(f(x)[0], x);
  };
}

struct Point {
  double x;
  std::vector<double> derivatives;  // From the value on.
};

// With each derivative taken eagerly, inside a trace, and by a tape around a trace.
void expect_derivatives(const Unary& f, const std::vector<Point>& points) {
  Program eager = as_program(f), around = traced(eager);
  for (size_t order = 0; order < points[0].derivatives.size(); ++order) {
    const Program inside = traced(eager);
    for (const auto& [x, derivatives] : points) {
      CAPTURE(order, x);
      const Tensor expected = number(derivatives[order]);
      expect_close(eager({number(x)})[0], expected);
      expect_close(inside({number(x)})[0], expected);
      expect_close(around({number(x)})[0], expected);
    }
    eager = derivative(eager), around = derivative(around);
  }
}

void expect_error_both_ways(const std::function<void()>& action, std::initializer_list<std::string_view> parts) {
  expect_error(action, parts);
  expect_error([&] { traced([&](const List&) { return action(), List{}; })({}); }, parts);
}

TEST_CASE("cond has the value and the derivatives of the branch that it takes") {
  // The other branch is NaN at each point, which must not leak.
  const auto f = [](const Tensor& x) {
    return choose(x > 0, [&](const Tensor& y) { return y * sqrt(x); }, [](const Tensor& y) { return log(-y); }, x);
  };
  expect_derivatives(f, {{4, {8, 3, 0.375}}, {-2, {std::log(2), -0.5, -0.25}}, {1, {1, 1.5, 0.75}}});
}

TEST_CASE("only the branch that is taken writes, draws and fails") {
  const Variable a(number(0)), b(number(0));
  const Program f = [&](const List& x) {
    cond(x[0] > 0, [&] { a.assign_add(b + noise({})); }, [&] { b.assign_add(1); });
    const auto out_of_range = [](const Tensor&) { return take(numbers({1}), tensor(5), 0); };
    return List{choose(x[0] > 9, out_of_range, [&](const Tensor& y) { return y * a; }, x[0]), noise({})};
  };
  expect_traced_as_eager(f, {number(1)}, {a, b});
  expect_traced_as_eager(gradient_of(f, {a, b}), {number(1)}, {a, b});
  expect_error([&] { traced(f)({number(10)}); }, {"out of range"});
  expect_equal(a, number(0));
}

TEST_CASE("while_loop runs as often as the data say, and has derivatives") {
  // The first of x, x^2, x^3, ... that is at least 10.
  const auto f = [](const Tensor& x) {
    return iterate([](const Tensor& y) { return y < 10; }, [&](const Tensor& y) { return y * x; }, x);
  };
  expect_derivatives(f, {{2, {16, 32, 48, 48}}, {11, {11, 1, 0, 0}}, {3, {27, 27, 18, 6}}});
}

TEST_CASE("while_loop carries a tree") {
  using Pair = std::pair<Tensor, Tensor>;
  const Program gcd = [](const List& x) {
    const auto step = [](const Pair& p) { return Pair{p.second, p.first % p.second}; };
    return List{while_loop([](const Pair& p) { return p.second; }, step, Pair{x[0], x[1]}).first};
  };
  for (const Program& f : {gcd, traced(gcd)}) {
    expect_equal(f({tensor(1071), tensor(462)})[0], tensor(21));
    expect_equal(f({tensor(8), tensor(0)})[0], tensor(8));
  }
}

TEST_CASE("the condition and the body of a while_loop may use Variables and draw") {
  const Variable w(number(0.5)), tests(tensor(0));
  const Program f = as_program([&](const Tensor& x) {
    const auto goes_on = [&](const Tensor&) { return tests.assign_add(1), random::uniform({}) < 0.8; };
    return iterate(goes_on, [&](const Tensor& y) { return w.assign(cos(w)), sin(y * w + noise({3})); }, x);
  });
  expect_traced_as_eager(f, {noise({3})}, {w, tests});
  expect_traced_as_eager(gradient_of(f, {w}), {noise({3})}, {w, tests});
}

TEST_CASE("scan gives running sums in either direction, whatever the checkpoints") {
  const int64_t every = GENERATE(0, 1, 2, 3, 6, 4, 9);
  const bool reverse = GENERATE(false, true);
  CAPTURE(every, reverse);
  const ScanOptions options{.reverse = reverse, .checkpoint_every = every};
  const Program sums = [&](const List& xs) {
    const auto step = [](const Tensor& total, const List& x) { return std::pair{total + x[0], List{total + x[0]}}; };
    return run_scan(step, tensor(0), xs, options);
  };
  const List expected{tensor(21), reverse ? tensor({21, 20, 18, 15, 11, 6}) : tensor({1, 3, 6, 10, 15, 21})};
  for (const Program& f : {sums, traced(sums)}) expect_all_close(f({arange(1, 7)}), expected);

  // Horner's rule, for x^5 + 2x^4 + ... + 6, or in reverse for 6x^5 + 5x^4 + ... + 1.
  const auto polynomial = [&](const Tensor& x) {
    const auto step = [&](const Tensor& y, const List& c) { return std::pair{y * x + c[0], List{}}; };
    return run_scan(step, number(0), {numbers({1, 2, 3, 4, 5, 6})}, options)[0];
  };
  expect_derivatives(polynomial, {reverse ? Point{2, {321, 702, 1254}} : Point{2, {120, 201, 300}}});
}

TEST_CASE("a scan with Variables and draws has the gradients of the same loop in C++") {
  const int64_t every = GENERATE(0, 2, 5);
  CAPTURE(every);
  const Variable w(noise({4, 4}) / 2), gain(number(1));
  const Step step = [&](const Tensor& h, const List& x) {
    gain.assign(cos(gain));
    const Tensor next = tanh(matmul(dropout(h, 0.25), w) * gain + x[0]);
    return std::pair{next, List{sum(next * h)}};
  };
  Program scanned = [&](const List& x) { return run_scan(step, x[0], {x[1]}, {.checkpoint_every = every}); };
  Program looped = [&](const List& x) {
    Tensor h = x[0];
    List ys;
    for (int64_t t = 0; t < 5; ++t) {
      const auto [next, y] = step(h, {x[1][t]});
      h = next, ys.push_back(y[0]);
    }
    return List{h, stack(ys)};
  };
  const List x{noise({2, 4}), noise({5, 2, 4})};
  const State state{w, gain};
  for (int order = 0; order <= 2; ++order) {
    CAPTURE(order);
    expect_alike(scanned, looped, x, state);
    expect_alike(traced(scanned), looped, x, state);
    scanned = gradient_of(scanned, state), looped = gradient_of(looped, state);
  }
}

TEST_CASE("a scan may have only a length, or no steps") {
  const Step doubling = [](const Tensor& y, const List&) { return std::pair{2 * y, List{stack({y, y})}}; };
  for (const int64_t length : {0, 3}) {
    const Program f = [&](const List& x) { return run_scan(doubling, x[0], {}, {.length = length}); };
    const List expected{tensor(1 << length), tensor({{1, 1}, {2, 2}, {4, 4}})[Slice(0, length)]};
    expect_all_close(f({tensor(1)}), expected);
    expect_all_close(traced(f)({tensor(1)}), expected);
  }
  expect_derivatives([&](const Tensor& x) { return run_scan(doubling, x * x, {zeros({0, 3})})[0]; }, {{3, {9, 6, 2}}});

  const Program no_inputs = [](const List&) {
    const auto step = [](std::tuple<> none, std::tuple<>) { return std::pair{none, tensor(7)}; };
    return List{scan(step, std::tuple{}, std::tuple{}, {.length = 2}).second};
  };
  for (const Program& f : {no_inputs, traced(no_inputs)}) expect_equal(f({})[0], tensor({7, 7}));
}

TEST_CASE("loops carry empty tensors, and library kernels run on rows of any alignment") {
  const Shape shape = GENERATE(Shape{0, 3, 5, 5}, Shape{1, 3, 5, 5});
  const DType dtype = GENERATE(DType::f32, DType::f64);
  CAPTURE(shape[0], format_as(dtype));
  const Variable w(random::normal({3, 3, 3, 3}, dtype) / 8), last(zeros(shape, dtype));
  const Step step = [&](const Tensor& h, const List& x) {
    const Tensor next = tanh(conv2d(x[0], w, {.padding = 1}) + h);
    last.assign(iterate([](const Tensor& y) { return sum(abs(y)) > 9; }, [](const Tensor& y) { return y / 2; }, next));
    return std::pair{next, List{matmul(x[0], next) + last, max_pool2d(relu(next), 2)}};
  };
  const Program f = [&](const List& x) { return run_scan(step, x[0], {stack({x[0], -x[0], sin(x[0])})}); };
  expect_traced_as_eager(f, {random::normal(shape, dtype)}, {w, last});
  expect_traced_as_eager(gradient_of(f, {w}), {random::normal(shape, dtype)}, {w, last});
}

TEST_CASE("a scan of 1000 steps traces its body once") {
  const int64_t every = GENERATE(0, 32);
  int traces = 0;
  const Step step = [&](const Tensor& y, const List&) { return ++traces, std::pair{y * 1.001, List{}}; };
  const Program f = trace(
      derivative([&](const List& x) { return run_scan(step, x[0], {}, {.length = 1000, .checkpoint_every = every}); }),
      {.recheck = false});
  for (const double x : {1, 2}) expect_close(f({number(x)})[0], number(std::pow(1.001, 1000)));
  CHECK(traces == 1);
}

TEST_CASE("checkpoints lower the peak memory of a gradient") {
  const bool tracing = GENERATE(false, true);
  const Tensor x = noise({1000});
  const auto peak = [&](int64_t every) {
    const Step step = [](const Tensor& y, const List&) { return std::pair{sin(y), List{}}; };
    const Program f =
        derivative([&](const List& y) { return run_scan(step, y[0], {}, {.length = 400, .checkpoint_every = every}); });
    memory::reset_peak();
    (tracing ? traced(f) : f)({x});
    return (memory::stats().peak_bytes_in_use - memory::stats().bytes_in_use) / x.spec().bytes();
  };
  // Counted in carries, the memory is all 400 without checkpoints, and a few lists of 20 with them.
  CHECK(peak(0) >= 399);
  CHECK(peak(20) <= 400 / 3);
}

TEST_CASE("control flow nests") {
  // Each row multiplies by x until the product is at least the row's bound, unless that is negative: it then adds x.
  const auto f = [](const Tensor& x) {
    const Step row = [&](const Tensor& product, const List& bound) {
      const auto grow = [&](const Tensor& start) {
        return iterate([&](const Tensor& y) { return y < bound[0]; }, [&](const Tensor& y) { return y * x; }, start);
      };
      return std::pair{choose(bound[0] < 0, [&](const Tensor& y) { return y + x; }, grow, product), List{}};
    };
    return run_scan(row, number(1), {numbers({3, -1, 20})})[0];
  };
  // (x^2 + x) x^2 at 2, and (x + x) x at 4.
  expect_derivatives(f, {{2, {24, 44, 60}}, {4, {32, 16, 4}}});

  // A scan that cubes, inside a while_loop, inside a cond.
  const auto cube = [](const Tensor& x) {
    const Step step = [&](const Tensor& y, const List&) { return std::pair{y * x, List{}}; };
    return run_scan(step, x, {}, {.length = 2})[0];
  };
  const auto cubes = [&](const Tensor& x) { return iterate([](const Tensor& y) { return y < 10; }, cube, x); };
  expect_derivatives([&](const Tensor& x) { return choose(x > 1, cubes, cube, x); },
                     {{2, {512, 2304, 9216}}, {3, {27, 27, 18}}, {-1, {-1, 3, -6}}});
}

TEST_CASE("an error in a late step of a traced loop leaves the Variables as they were", "[cpu]") {
  const Variable total(number(0));
  const Step step = [&](const Tensor& y, const List& index) {
    total.assign_add(take(numbers({1, 2}), index[0], 0));
    return std::pair{y, List{}};
  };
  const Program f = traced([&](const List& indices) { return run_scan(step, tensor(0), indices); });
  expect_error([&] { f({tensor({0, 1, 2})}); }, {"index 2"});
  expect_equal(total, number(0));
  f({tensor({0, 1, 1})});
  expect_equal(total, number(5));
}

TEST_CASE("control flow says what is wrong") {
  const Tensor x = ones({2});
  const Unary same = [](const Tensor& y) { return y; }, summed = [](const Tensor& y) { return sum(y); };
  const Step keep = [](const Tensor& y, const List&) { return std::pair{y, List{}}; };
  const Step shrink = [](const Tensor& y, const List&) { return std::pair{sum(y), List{}}; };
  const Program grow = [](const List& carry) { return List{carry[0], carry[0]}; };

  expect_error_both_ways([&] { choose(x, same, same, x); }, {"cond", "f32[2]", "one element"});
  expect_error_both_ways([&] { iterate(same, same, x); }, {"while_loop", "f32[2]", "one element"});
  expect_error_both_ways([&] { iterate(summed, summed, x); }, {"while_loop", "changes a carry", "f32[2]", "f32[]"});
  expect_error_both_ways([&] { while_loop([](const List&) { return tensor(1); }, grow, List{x}); }, {"structure"});
  expect_error_both_ways([&] { run_scan(shrink, x, {x}); }, {"scan", "changes a carry", "f32[2]", "f32[]"});
  expect_error_both_ways([&] { run_scan(shrink, x, {ones({5})}, {.checkpoint_every = 2}); }, {"changes a carry"});
  expect_error_both_ways([&] { run_scan(keep, x, {x, ones({3})}); }, {"scan", "f32[3]", "2 rows"});
  expect_error_both_ways([&] { run_scan(keep, x, {x}, {.length = 3}); }, {"scan", "3 rows"});
  expect_error_both_ways([&] { run_scan(keep, x, {tensor(1.0)}); }, {"scan", "no axes"});
  expect_error_both_ways([&] { run_scan(keep, x, {}); }, {"scan", "length"});
  expect_error_both_ways([&] { run_scan(keep, x, {}, {.length = -1}); }, {"scan", "-1"});
  expect_error_both_ways([&] { run_scan(keep, x, {x}, {.checkpoint_every = -1}); }, {"checkpoint_every"});

  const auto trace_branch = [&](const Unary& branch) {
    traced(as_program([&](const Tensor& y) { return choose(sum(y), branch, same, y); }))({x});
  };
  const Mode mode("phase", 0);
  std::optional<Variable> outliving;
  expect_error([&] { trace_branch(summed); }, {"cond", "results differ", "f32[]", "f32[2]"});
  expect_error([&] { trace_branch([&](const Tensor& y) { return mode.set(1), y; }); }, {"cond", "'phase'"});
  expect_error([&] { trace_branch([&](const Tensor& y) { return outliving.emplace(y).value(); }); },
               {"cond", "constructs a Variable"});
}

}  // namespace
}  // namespace reel::testing
