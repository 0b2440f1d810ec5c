// What becomes one pass over memory, and what such a pass holds.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "reel/graph/schedule.h"
#include "tests/regions/guarded.h"

namespace reel::testing {
namespace {

constexpr DType f64 = DType::f64;
constexpr Tolerance rounding{1e-12, 1e-12};

Tensor whole_numbers(const Shape& shape, DType dtype = f64) { return random::integers(shape, -4, 5).astype(dtype); }

// Checks that the program is one region, which stores nothing as large as `largest` elements.
void expect_one_pass(const Program& program, const List& arguments, int64_t largest,
                     std::optional<Tolerance> tolerance = {}) {
  const graph::Graph graph = expect_as_eager(program, arguments, tolerance);
  if (!has_machine_code()) return;
  CHECK(graph.nodes.size() == 1);
  CHECK(count_regions(graph) == 1);
  CHECK(graph::compile(graph).scratch_bytes < largest * itemsize(arguments[0].dtype()));
}

Tensor laplacian(const Tensor& u) {
  const Slice before({}, -2), inner(1, -1), after(2, {});
  return u[{before, inner}] + u[{after, inner}] + u[{inner, before}] + u[{inner, after}] - 4 * u[{inner, inner}];
}

TEST_CASE("a stencil is one pass, however it is written") {
  const Tensor u = whole_numbers(GENERATE(Shape{130, 257}, Shape{1003, 37}), GENERATE(DType::f32, f64));
  const Slice inner(1, -1);
  const std::vector<std::function<Tensor(const Tensor&)>> steps{
      [](const Tensor& x) { return x + laplacian(pad(x, {{1, 1}})); },
      [](const Tensor& x) { return x + laplacian(pad(x, {{1, 1}}, {.mode = PadMode::edge})); },
      [](const Tensor& x) { return x + laplacian(pad(x, {{1, 1}}, {.mode = PadMode::reflect})); },
      [](const Tensor& x) { return roll(x, 1, 0) + roll(x, -1, 0) + roll(x, 1, 1) + roll(x, -1, 1) - 3 * x; },
      [&](const Tensor& x) { return at(x, {inner, inner}).set(x[{inner, inner}] + laplacian(x)); },
      [&](const Tensor& x) { return at(x, {inner, inner}).add(floor(exp(laplacian(x) / 8))); },
      [](const Tensor& x) { return sum(square(laplacian(x))); },
  };
  for (size_t i = 0; i < steps.size(); ++i) {
    CAPTURE(i, u.spec());
    expect_one_pass([&](const List& x) { return List{steps[i](x[0])}; }, {u}, u.size() / 2);
  }
}

Tensor forces(const Tensor& positions, int64_t body_axis) {
  const Tensor offsets = expand_dims(positions, body_axis) - expand_dims(positions, body_axis + 1);
  const Tensor squared = sum(square(offsets), body_axis == 0 ? -1 : 0, true) + 0.01;
  return sum(offsets * pow(squared, -1.5), body_axis + 1);
}

TEST_CASE("pairwise sums hold no value for each pair") {
  const int64_t n = 301, dimensions = GENERATE(2, 3);
  const Tensor positions = random::normal({n, dimensions}, f64);
  expect_one_pass([](const List& x) { return List{forces(x[0], 0)}; }, {positions}, n * n / 4, rounding);
  expect_one_pass([](const List& x) { return List{forces(x[0], 1)}; }, {transpose(positions)}, n * n / 4, rounding);

  const auto energy = [](const Tensor& x) { return sum(exp(-sum(square(expand_dims(x, 0) - expand_dims(x, 1)), -1))); };
  const Program gradient = [&](const List& x) { return List{grad(energy)(x[0])}; };
  const graph::Graph graph = expect_as_eager(gradient, {positions}, rounding);
  if (has_machine_code()) CHECK(graph::compile(graph).scratch_bytes < n * n * sizeof(double) / 2);
}

// A step of gradient descent on the Lennard-Jones energy in a periodic box.
Tensor relaxed(const Tensor& positions) {
  const auto energy = [](const Tensor& x) {
    const Tensor offsets = expand_dims(x, 0) - expand_dims(x, 1), nearest = offsets - 15 * round(offsets / 15);
    const Tensor squared = sum(square(nearest), -1), sixth = pow(1 / (squared + 1), 3);
    return sum(where(squared < 6.25, 4 * (sixth * sixth - sixth), 0));
  };
  return sum(square(positions - 0.01 * grad(energy)(positions)));
}

TEST_CASE("second derivatives of a pairwise sum hold no value for each pair, even under a tape") {
  const int64_t n = 400;
  const Tensor x = random::uniform({n, 3}, 0, 15, f64), expected = grad(relaxed)(x);
  for (const auto& f : std::vector<std::function<Tensor(const Tensor&)>>{trace(grad(relaxed)), grad(trace(relaxed))}) {
    const size_t before = memory::stats().bytes_in_use;
    memory::reset_peak();
    expect_close(f(x), expected, Tolerance{1e-10, 1e-10});
    if (has_machine_code()) CHECK(memory::stats().peak_bytes_in_use - before < n * n * sizeof(double) / 2);
  }
}

TEST_CASE("a reduction over any axes joins the loop before it") {
  const Shape shape = GENERATE(Shape{37, 53, 51}, Shape{2, 3, 8051}, Shape{9500, 2, 3}, Shape{300, 260, 1});
  const List x{whole_numbers(shape, DType::f32), whole_numbers({shape[2]}, DType::f32)};
  for (unsigned set = 1; set < 8; ++set) {
    Shape axes;
    for (int64_t axis = 0; axis < 3; ++axis) {
      if (set >> axis & 1) axes.push_back(axis);
    }
    CAPTURE(shape[0], set);
    for (const auto reduce : {&sum, &max}) {
      expect_one_pass([&](const List& y) { return List{reduce(y[0] * y[1] + 1, axes, false)}; }, x, x[0].size() / 2);
    }
  }
}

TEST_CASE("a chain of short sums does not multiply their terms") {
  const Program hadamard = [](const List& x) {
    Tensor state = x[0];
    for (int64_t axis = 0; axis < state.ndim(); ++axis) {
      Shape gate(state.ndim() + 1, 1);
      gate[axis] = gate[axis + 1] = 2;
      state = sum(expand_dims(state, axis) * reshape(x[1], gate), axis + 1);
    }
    return List{state};
  };
  expect_as_eager(hadamard, {whole_numbers(Shape(16, 2)), tensor({{1.0, 1.0}, {1.0, -1.0}}, f64)});
  const Program halving = [](List x) {
    while (x[0].ndim() > 0) x[0] = sum(x[0], 0);
    return x;
  };
  expect_as_eager(halving, {whole_numbers(Shape(9, 4))});
}

TEST_CASE("a long chain of views") {
  const Program f = [](List x) {
    for (int i = 0; i < 50'001; ++i) x[0] = flip(x[0], 0);
    return List{x[0] * 2 + 1};
  };
  expect_as_eager(f, {whole_numbers({100})});
}

TEST_CASE("a long sum of f32 keeps its digits") {
  const int64_t n = 3'000'017;
  const auto total =
      trace([&](const Tensor& x) { return sum(broadcast_to(x, {n, x.size()}) * broadcast_to(x, {n, x.size()}), 0); });
  for (const int64_t columns : {1, 3, 40}) {
    const double tenth = 0.1F, square = static_cast<float>(tenth * tenth);
    expect_close(total(full({columns}, tenth, DType::f32)), full({columns}, n * square, DType::f32), Tolerance{4e-6});
  }
}

TEST_CASE("results do not depend on the number of threads") {
  const Tensor x = random::normal({2001, 301});
  const auto f = trace([](const Tensor& y) { return List{sum(y * y), sum(tanh(y), 0), sum(y * 3, 1)}; });
  const int original = thread_count();
  set_thread_count(1);
  const List alone = f(x);
  set_thread_count(5);
  const List shared = f(x);
  set_thread_count(original);
  for (size_t i = 0; i < alone.size(); ++i) expect_equal(shared[i], alone[i]);
}

TEST_CASE("a large tensor that is read across its rows goes to the kernels") {
  expect_as_eager([](const List& x) { return List{x[0] * 2 + transpose(x[0])}; }, {whole_numbers({200, 200})});
}

TEST_CASE("a region's result keeps the layout of a channels-last input") {
  const Program f = [](const List& x) {
    return List{transpose(relu(transpose(x[0], {0, 3, 1, 2}) * 2), {0, 2, 3, 1})};
  };
  const graph::Graph graph = expect_as_eager(f, {whole_numbers({3, 20, 21, 19})});
  CHECK(graph::choose_layouts(graph, {}).steps.size() == 1);
}

}  // namespace
}  // namespace reel::testing
