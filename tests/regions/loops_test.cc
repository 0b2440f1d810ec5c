// Loops and branches as generated code: what they take in, and how they fail.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "tests/regions/guarded.h"

namespace reel::testing {
namespace {

constexpr DType f64 = DType::f64;
constexpr Tolerance rounding{1e-11, 1e-12};

void expect_one_region(const Program& program, const List& arguments, std::optional<Tolerance> tolerance = {}) {
  const graph::Graph graph = expect_as_eager(program, arguments, tolerance);
  if (!has_machine_code()) return;
  CHECK(std::ranges::count_if(graph.nodes, [](const graph::Node& node) { return !node.op->view; }) == 1);
  CHECK(count_regions(graph) == 1);
}

// The carries after a scan over the rows of the last argument. The other arguments are the first carries.
Program loop_of(const std::function<List(const List&, const Tensor&)>& body) {
  return [=](const List& x) {
    const auto step = [&](const List& carries, const Tensor& row) {
      return std::pair{body(carries, row), std::tuple{}};
    };
    return scan(step, List(x.begin(), x.end() - 1), x.back()).first;
  };
}

// The message of the error that eager code throws, which the traced program must throw too.
void expect_error_as_eager(const Program& program, const List& arguments) {
  std::string expected;
  try {
    program(arguments);
  } catch (const Error& error) {
    expected = error.what();
  }
  REQUIRE(!expected.empty());
  CHECK((count_regions(optimized(program, arguments)) > 0) == has_machine_code());
  expect_error([&] { trace(program)(arguments); }, {expected.substr(expected.find(':'))});
}

TEST_CASE("more carries than registers change places in each iteration") {
  const Shape shape = GENERATE(Shape{}, Shape{3, 3}, Shape{21});
  List x;
  for (int i = 0; i < 37; ++i) x.push_back(random::integers(shape, 0, 100).astype(i % 2 ? f64 : DType::i32));
  x.push_back(arange(9));
  const auto shuffle = [](List carries, const Tensor& row) {
    for (size_t i = 0; i + 2 < carries.size(); i += 1 + i % 3) std::swap(carries[i], carries[i + 2]);
    carries[5] = carries[5] + carries[7] * row.astype(f64);
    carries[9] = carries[11];
    return carries;
  };
  expect_one_region(loop_of(shuffle), x);
}

TEST_CASE("a carry that is read at other positions than it is written") {
  const auto step = [](const List& u, const Tensor& i) {
    Tensor swapped = at(at(u[0], i).set(u[0][i - 3]), i - 3).set(u[0][i] + u[0][0]);
    return List{cond(i > 4, [&] { return swapped; }, [&] { return roll(swapped, 1, 0) + u[1]; }), flip(u[0], 0)};
  };
  for (const int64_t size : {6, 100}) {
    expect_one_region(loop_of(step), {arange(size, f64), ones({size}, f64), arange(6)});
  }
}

TEST_CASE("a loop calls the kernels of the ops that it cannot compute") {
  const auto step = [](const List& c, const Tensor& row) {
    const Tensor weights = softmax(matmul(c[0], c[1]) + row, 0);
    return List{c[0] + linalg::outer(sort(weights), weights), cumsum(weights, 0) + argmax(weights), c[2] + c[2]};
  };
  const List x{random::normal({70, 70}, f64)[Slice(0, 64)][{Slice(), Slice(0, 64)}], random::normal({64}, f64),
               tensor({1, 3}, DType::u8), random::normal({5, 64}, f64)};
  expect_one_region(loop_of(step), x, rounding);
}

TEST_CASE("loops that are nested 40 deep") {
  const std::function<Tensor(const Tensor&, const Tensor&, int)> nested = [&](const Tensor& start, const Tensor& x,
                                                                              int depth) {
    const auto step = [&](const Tensor& carry, std::tuple<> none) {
      return std::pair{nested(carry, x, depth - 1), none};
    };
    return depth == 0 ? start + x : scan(step, start, std::tuple{}, {.length = 1}).first * 2;
  };
  expect_one_region([&](const List& x) { return List{nested(x[0], x[1], 40)}; }, {tensor(1.0, f64), tensor(2.0, f64)});
}

TEST_CASE("random draws in a loop") {
  const auto walk = [](const Tensor& start) {
    const auto step = [](const Tensor& x, std::tuple<>) { return std::pair{x + random::normal({3}, f64), x}; };
    return scan(step, start, std::tuple{}, {.length = 20}).second;
  };
  random::seed(3);
  const Tensor expected = walk(zeros({3}, f64)), state = random::state();
  random::seed(3);
  expect_close(trace(walk)(zeros({3}, f64)), expected);
  expect_equal(random::state(), state);
}

TEST_CASE("tiny factors and solutions in generated code") {
  const DType dtype = GENERATE(DType::f32, f64);
  const Shape batch = GENERATE(Shape{1, 1}, Shape{2, 2}, Shape{3, 4, 4}, Shape{7, 7});
  const Program f = [](const List& x) {
    const Tensor a = matmul(x[0], matrix_transpose(x[0])) + 3 * eye(x[0].shape()[-1], x[0].dtype());
    return List{linalg::cholesky(a),
                linalg::cholesky(a, {.upper = true}),
                linalg::solve_triangular(a, x[1]),
                linalg::solve_triangular(a, x[0], {.upper = true}),
                linalg::solve_triangular(x[0], x[1], {.unit_diagonal = true}),
                linalg::solve(x[0] + a, x[1]),
                linalg::det(x[0]),
                linalg::inv(a)};
  };
  const Tolerance tolerance = dtype == f64 ? rounding : Tolerance{2e-5, 2e-5};
  expect_as_eager(f, {random::normal(batch, dtype), random::normal({batch[-1], 2}, dtype)}, tolerance);
}

TEST_CASE("generated code throws the errors of eager code") {
  const Tensor x = arange(5, f64), matrices = stack({eye(2, f64), tensor({{1.0, 0.0}, {2.0, 0.0}}, f64)});
  const auto bad_index = GENERATE(int64_t{5}, int64_t{-6}, INT64_MIN, INT64_MAX);
  const Tensor indices = tensor({int64_t{0}, int64_t{-5}, bad_index, int64_t{1}});
  const auto reads = [](const List& c, const Tensor& i) { return List{c[0] + take(c[0], i, 0)}; };
  const auto writes = [](const List& c, const Tensor& i) { return List{at(c[0], i).set(1)}; };
  const auto divides = [](const List& c, const Tensor& i) { return List{c[0] + floor_divide(7, i)}; };
  for (const Program& f : {loop_of(reads), loop_of(writes), loop_of(divides)}) expect_error_as_eager(f, {x, indices});

  for (const double corner : {0.0, -1.0, HUGE_VAL, double{NAN}}) {
    const Program factor = [](const List& a) { return List{linalg::cholesky(a[0] * 2)}; };
    expect_error_as_eager(factor, {at(matrices, {1, 1, 1}).set(corner)});
    expect_error_as_eager(factor, {at(eye(3, f64), {2, 0}).set(corner * 1e9 + 2)});
  }
  expect_error_as_eager([](const List& a) { return List{linalg::solve_triangular(a[0] * 2, a[0])}; }, {matrices});
  expect_error_as_eager([](const List& a) { return List{linalg::solve(a[0] * 2, a[0])}; }, {matrices});

  // This error comes from a kernel that the loop calls.
  const auto factors = [](const List& c, const Tensor& i) { return List{linalg::cholesky(c[0] * i)}; };
  expect_error_as_eager(loop_of(factors), {eye(20, f64), tensor({1.0, -1.0}, f64)});
}

TEST_CASE("a branch may reshape the operand that it updates") {
  const Program f = [](const List& x) {
    const auto flat = [&] { return at(flatten(x[0]), x[1]).set(-1); };
    return List{cond(x[1] > 0, flat, [&] { return flatten(transpose(x[0])); })};
  };
  for (const Shape& shape : {Shape{2, 3}, Shape{9, 20}}) {
    for (const int64_t i : {0, 4}) expect_one_region(f, {random::normal(shape), tensor(i)});
  }
}

TEST_CASE("a branch that is not taken does not fail") {
  const auto step = [](const List& c, const Tensor& i) {
    return List{cond(i < 5, [&] { return c[0] + c[0][i] + floor_divide(9, 5 - i); }, [&] { return c[0] * 2; })};
  };
  expect_one_region(loop_of(step), {arange(5, f64), arange(8)});
}

TEST_CASE("a loop that fails leaves its Variables as they were") {
  const int64_t size = GENERATE(3, 300, 30'000);
  const Variable counts(zeros({size}, f64)), steps(tensor(0));
  const auto count = trace([&](const Tensor& indices) {
    const auto step = [&](std::tuple<> none, const Tensor& i) {
      at(counts, i).assign_add(1);
      steps.assign_add(1);
      return std::pair{none, none};
    };
    scan(step, std::tuple{}, indices);
  });
  const Tensor good = remainder(arange(500), 2), expected = at(zeros({size}, f64), Slice(0, 2)).set(250);
  count(good);
  expect_error([&] { count(at(good, 400).set(size)); }, {"out of range"});
  expect_equal(counts, expected);
  expect_equal(steps, tensor(500));
}

}  // namespace
}  // namespace reel::testing
