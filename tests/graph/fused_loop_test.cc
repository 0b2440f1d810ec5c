// Fused loops against single ops, at sizes that cross vectors, tiles and threads.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "reel/graph/passes/passes.h"
#include "reel/ops/internal/fused.h"
#include "tests/graph/one_graph.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

// Runs on three threads, so that the parts are uneven on any machine. Returns the number of loops that there are
// without generated code.
size_t check_fused(const Program& program, const List& arguments) {
  const int original = thread_count();
  set_thread_count(3);
  graph_after({graph::optimize}, program, arguments);
  const graph::Graph graph = graph_after({graph::simplify, graph::fuse_kernels}, program, arguments);
  set_thread_count(original);
  const size_t loops = std::ranges::count(graph.nodes, &fused::loop, &graph::Node::op);
  CHECK(loops > 0);
  return loops;
}

TEST_CASE("a fused loop of any length") {
  const DType dtype = GENERATE(DType::f32, DType::f64);
  for (const int64_t size : {1, 7, 63, 511, 513, 1024, 1025, 4099, 100'003, 300'007}) {
    CAPTURE(size);
    const Program f = [](const List& x) {
      const Tensor shared = tanh(x[0] * x[1] + 0.5), y = where(x[0] > x[1], shared, exp(-abs(x[1])));
      return List{shared, y * shared, sum(y * y)};
    };
    CHECK(check_fused(f, {random::normal({size}, dtype), random::normal({size}, dtype)}) == 1);
  }
}

TEST_CASE("a fused loop on f16 or bf16 rounds after each op") {
  const DType dtype = GENERATE(DType::f16, DType::bf16);
  const Program f = [=](const List& x) {
    const Tensor shared = tanh(x[0] * x[1] + 0.3), wide = shared.astype(DType::f32) / 3;
    return List{shared, where(x[0] > x[1], wide.astype(dtype), x[1]) * 1e3 * 1e3, x[0] < shared};
  };
  const auto by_steps = [=](const List& x) {
    const auto rounded = [=](const Tensor& y) { return y.astype(dtype).astype(DType::f32); };
    const Tensor a = rounded(x[0]), b = rounded(x[1]), shared = rounded(tanh(rounded(rounded(a * b) + 0.3)));
    return std::pair{shared.astype(dtype), a < shared};
  };
  for (const Shape& other : {Shape{37, 301}, Shape{37, 1}, Shape{}}) {
    const List x{random::normal({37, 301}, dtype), random::normal(other, dtype)};
    check_fused(f, x);
    const List eager = f(x), fused = trace(f)(x);
    for (size_t i = 0; i < eager.size(); ++i) expect_equal(fused[i], eager[i]);
    expect_equal(fused[0], by_steps(x).first);
    expect_equal(fused[2], by_steps(x).second);
  }
}

TEST_CASE("special functions, rounding and bitwise ops fuse") {
  const Program f = [](const List& x) {
    const Tensor bits = bitwise_left_shift(floor(x[0] * 8).astype(DType::i32), 3) ^ 5;
    return List{polygamma(2, hypot(x[0], 1)) + digamma(cosh(x[0])) + bits};
  };
  for (const int64_t size : {1, 4099}) CHECK(check_fused(f, {random::normal({size})}) == 1);
}

TEST_CASE("a fused loop broadcasts along, and sums over, each set of axes") {
  const Shape shape = GENERATE(Shape{3, 5, 7}, Shape{37, 53, 51}, Shape{2, 3, 2051}, Shape{1500, 2, 3}, Shape{9, 1, 1});
  const DType dtype = GENERATE(DType::f32, DType::f64);
  const Tensor whole = random::normal(shape, dtype);
  for (unsigned set = 0; set < 8; ++set) {
    Shape axes, reduced = shape;
    for (int64_t axis = 0; axis < 3; ++axis) {
      if (set >> axis & 1) axes.push_back(axis), reduced[axis] = 1;
    }
    CAPTURE(shape[0], set);
    const Program f = [&](const List& x) {
      const Tensor y = abs(x[1] - x[0]) * x[1], repeated = abs(broadcast_to(x[1], shape));
      return List{sum(y * y, axes), y, sum(abs(y), axes, true), sum(repeated + repeated, axes)};
    };
    check_fused(f, {whole, random::normal(reduced, dtype)});
  }
}

TEST_CASE("a fused loop reads transposed, channels-last, strided and reversed inputs") {
  const Program f = [](const List& x) {
    const Tensor last = transpose(x[0], {0, 3, 1, 2}), turned = transpose(x[1]), bias = reshape(x[3], {-1, 1, 1});
    const Tensor strided = slice(x[2], 3, Slice({}, {}, -2)), cropped = slice(x[2], 3, Slice(2, 35));
    const Tensor y = relu(last + bias);
    return List{y, sum(y, {0, 2, 3}), sin(last * turned) + strided, sum(square(cropped * 2), 3), turned * 2 + cropped};
  };
  check_fused(f, {noise({5, 31, 33, 19}), noise({33, 31, 19, 5}), noise({5, 19, 31, 66}), noise({19})});
}

TEST_CASE("a fused loop converts, compares, and computes with integers") {
  const Shape other = GENERATE(Shape{67, 301}, Shape{67, 1}, Shape{301}, Shape{});
  const Program f = [](const List& x) {
    const Tensor mask = logical_and(x[0] > 0, x[1] != 3), whole = (x[0] * 10).astype(DType::i32) * x[1] - x[2];
    const Tensor widened = broadcast_to(x[1], x[0].shape()).astype(DType::f64) * x[0];
    return List{mask,
                where(mask, whole, x[2]),
                (whole + 1).astype(DType::u8),
                sum(mask.astype(DType::f32), 1),
                widened,
                x[0].astype(DType::bf16) * 3 + x[0],
                sum(whole * whole)};
  };
  check_fused(f, {random::normal({67, 301}), random::integers(other, 0, 5, DType::u8), random::integers(other, -9, 9)});
}

TEST_CASE("more ops or inputs than one loop holds make several loops") {
  List x;
  for (size_t i = 0; i < 3 * FusedLoop::max_inputs; ++i) x.push_back(noise({3, 1001}));
  const Program chain = [](const List& given) {
    Tensor y = given[0];
    for (size_t i = 0; i < FusedLoop::max_instructions + 1; ++i) y = sin(y) + given[0];
    return List{y};
  };
  CHECK(check_fused(chain, x) == 3);
  const Program tree = [](List level) {
    for (size_t i = 0; i + 1 < level.size(); i += 2) level.push_back(where(level[i] > 0, level[i], level[i + 1]));
    return List{level.back(), sum(level.back())};
  };
  CHECK(check_fused(tree, x) >= 3);
  const Program all_kept = [](List values) {
    for (size_t i = 1; i < values.size(); ++i) values[i] = tanh(values[i - 1] + values[i]);
    return values;
  };
  CHECK(check_fused(all_kept, x) >= 3);
}

TEST_CASE("a fused sum of f32 does not stall at 2^24") {
  const Program f = traced([](const List& x) { return List{sum(abs(broadcast_to(x[0], {1 << 25, 1})) * x[0], 0)}; });
  expect_equal(f({tensor(1.0)})[0], tensor({0x1p25}));
}

}  // namespace
}  // namespace reel::testing
