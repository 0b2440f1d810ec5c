// Each pass by itself: what it makes of a graph, and that the values stay those of eager code.
#include "reel/graph/passes/passes.h"

#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "reel/graph/graph_ops.h"
#include "reel/ops/internal/primitives.h"
#include "tests/graph/one_graph.h"
#include "tests/support/expect.h"

namespace reel::graph {
namespace {

using namespace testing;

Tensor awkward() { return numbers({NAN, INFINITY, -INFINITY, -0.0, 0.0, 1e16, -2}); }

bool mentions(const Graph& graph, std::string_view ops) { return ops_of(graph).find(ops) != std::string::npos; }

TEST_CASE("prune removes what no output depends on") {
  const Program f = [](const List& x) {
    const Tensor shared = sin(x[0]);
    exp(shared + 2) * x[1];
    return List{cos(shared), x[0]};
  };
  const Graph graph = graph_after({prune}, f, {noise({3}), noise({3})});
  CHECK(ops_of(graph) == "sin cos");
  CHECK(graph.constants.empty());
  CHECK(graph.inputs.size() == 2);
}

TEST_CASE("remove_identities drops what only passes a value on") {
  const Program f = [](const List& x) { return List{1 / (1 * stop_gradient(contiguous(x[0] * 1))), x[0] * 1}; };
  CHECK(ops_of(graph_after({remove_identities}, f, {awkward()})) == "divide");
}

TEST_CASE("remove_identities keeps a product that broadcasts, or whose factor only starts with 1") {
  const Program f = [](const List& x) { return List{x[0] * numbers({1}), x[0] * numbers({1, 2}), reshape(x[0], {1})}; };
  CHECK(ops_of(graph_after({remove_identities}, f, {number(3)})) == "multiply multiply reshape");
}

TEST_CASE("fold_constants computes what depends on no input") {
  const Tensor captured = noise({3});
  const Program f = [&](const List& x) { return List{x[0] + exp(sum(captured) * 2), -captured}; };
  CHECK(ops_of(graph_after({fold_constants}, f, {noise({3})})) == "add");
}

TEST_CASE("fold_constants leaves a large result, and an error, to the call") {
  const Tensor side = noise({600});
  const Program large = [&](const List&) { return List{side * reshape(side, {-1, 1})}; };
  CHECK(ops_of(graph_after({fold_constants}, large, {})) == "multiply");

  const auto failing = trace(Program([](const List&) { return List{floor_divide(tensor(1), 0)}; }));
  const GraphFunction graph = failing.graph(List{});
  expect_error([&] { graph({}); }, {"floor_divide"});
}

TEST_CASE("merge_common_subexpressions keeps one of each computation") {
  const Program f = [](const List& x) { return List{sin(x[0] * 2), sin(x[0] * 2)}; };
  CHECK(ops_of(graph_after({merge_common_subexpressions}, f, {noise({3})})) == "multiply sin");
}

TEST_CASE("merge_common_subexpressions tells attributes, operand orders and the two zeros apart") {
  const Program f = [](const List& x) {
    return List{sum(x[0], 0), sum(x[0], 1), x[0] - x[1], x[1] - x[0], x[0] / 0.0, x[0] / -0.0};
  };
  const Graph graph = graph_after({merge_common_subexpressions}, f, {noise({3, 3}), noise({3, 3})});
  CHECK(ops_of(graph) == "sum sum subtract subtract divide divide");
}

TEST_CASE("match_patterns adds a bias or a residual inside the product") {
  const Shape added = GENERATE(Shape{5}, Shape{3, 5});
  const List x{random::normal({3, 4}), random::normal({4, 5}), random::normal(added)};
  const auto matched = [&](const Program& f) { return ops_of(graph_after({match_patterns, prune}, f, x)); };
  CHECK(matched([](const List& y) { return List{matmul(y[0], y[1]) + y[2]}; }) == "matmul_add");
  CHECK(matched([](const List& y) { return List{y[2] + matmul(y[0], y[1])}; }) == "matmul_add");
  CHECK(matched([](const List& y) {
          const Tensor product = matmul(y[0], y[1]);
          return List{product + y[2], product};
        }) == "matmul add");
}

TEST_CASE("match_patterns keeps the values of sums that broadcast, and of addends in any layout") {
  for (const Shape& added : {Shape{}, Shape{3, 1}, Shape{2, 3, 5}, Shape{5, 3}}) {
    const Program f = [&](const List& x) {
      const Tensor addend = added == Shape{5, 3} ? transpose(x[2]) : x[2];
      return List{matmul(x[0], x[1]) + addend, matmul(-x[0], x[1]) + broadcast_to(sum(x[2]), {5}),
                  matmul(stack({x[0], x[0]}), x[1]) + addend};
    };
    graph_after({match_patterns, prune}, f, {random::normal({3, 4}), random::normal({4, 5}), random::normal(added)});
  }
}

TEST_CASE("match_patterns gives a convolution its residual, and on a GPU its two parameter gradients one pass") {
  const List x{random::normal({2, 4, 6, 6}), random::normal({4, 4, 3, 3}) / 6, random::normal({4})};
  const Program block = [](const List& y) { return List{conv2d(y[0], y[1], y[2], {.padding = 1}) + y[0]}; };
  CHECK(ops_of(graph_after({match_patterns, prune}, block, x)) == "conv2d_add");
  CHECK(mentions(graph_after({prune, match_patterns, prune}, gradient_of(block), x), "conv2d_backward_parameters") ==
        (default_device() != Device::cpu()));
}

TEST_CASE("match_patterns joins the gradients of slices, if they cover their tensor exactly") {
  const auto is_joined = [](const std::vector<Slice>& slices) {
    const Program parts = [&](const List& x) {
      List results;
      for (const Slice& slice : slices) results.push_back(sin(x[0][{Slice(), slice}]));
      return results;
    };
    return !mentions(graph_after({prune, match_patterns, prune}, gradient_of(parts), {random::normal({2, 6})}),
                     "slice_backward");
  };
  CHECK(is_joined({{4, 6}, {0, 1}, {1, 4}}));
  CHECK(!is_joined({{0, 2}, {3, 6}}));
  CHECK(!is_joined({{0, 4}, {2, 6}}));
  CHECK(!is_joined({{0, 2}, {2, 5}}));
  CHECK(!is_joined({{0, 6, 2}, {3, 6}}));
}

TEST_CASE("match_patterns joins the gradients of a packed tensor's parts in one copy") {
  const Program heads = [](const List& x) { return unstack(transpose(reshape(x[0], {2, 5, 3, 4}), {2, 0, 1, 3})); };
  const Graph graph = graph_after({simplify, fuse_kernels}, gradient_of(heads), {noise({2, 5, 12})});
  CHECK(std::ranges::count(graph.nodes, &prim::concat, &Node::op) == 1);
  CHECK(ops_of(graph).ends_with("concat reshape"));

  const Program nested = [](const List& x) {
    const Tensor inner = concat({x[0], -x[0]}), shared = concat({-x[0], x[0]}), across = concat({x[1], x[1]}, 1);
    return List{concat({x[0], concat({inner, across}), shared}), shared};
  };
  CHECK(ops_of(graph_after({merge_common_subexpressions, match_patterns, prune}, nested,
                           {noise({3, 4}), noise({1, 2})})) == "negative concat concat concat");
}

TEST_CASE("match_patterns hands AdamW a mixed-precision gradient as it is, laid out as its weight") {
  const Tensor x = random::integers({4, 3}, -2, 3).astype(DType::f32);
  const auto train = [&](bool is_traced) {
    const Variable weight(ones({5, 3}));
    optim::AdamW optimizer({weight}, {.learning_rate = 0.25});
    const auto step = [&](const Tensor& batch) {
      const Autocast autocast;
      return optimizer.minimize([&] { return sum(matmul(batch, transpose(weight)) * arange(5).astype(DType::bf16)); });
    };
    const auto compiled = trace(step);
    is_traced ? compiled(x) : step(x);
    const std::string listing = compiled.graph(x).listing();
    CHECK(listing.find("bf16[5, 3] = matmul") != std::string::npos);
    CHECK(listing.find("f32[5, 3] = astype") == std::string::npos);
    return weight.value();
  };
  expect_close(train(true), train(false));
}

TEST_CASE("match_patterns pools before relu, with the same values and gradients for ties and NaN") {
  const MaxPool2dOptions options = GENERATE(MaxPool2dOptions{}, MaxPool2dOptions{.stride = 1, .padding = 1});
  const DType dtype = GENERATE(DType::f32, DType::f64);
  const Tensor tied = random::integers({2, 3, 8, 8}, -4, 3).astype(dtype);
  const Program once = [&](const List& x) { return List{max_pool2d(relu(x[0]), 2, options)}; };
  const Program twice = [&](const List& x) { return List{max_pool2d(once(x)[0], 2, options)}; };
  for (const Tensor& x : {tied, where(random::bernoulli(tied.shape(), 0.1), NAN, tied)}) {
    CHECK(ops_of(graph_after({match_patterns}, once, {x})) == "max_pool2d relu");
    const Graph backward = graph_after({prune, match_patterns}, gradient_of(once), {x});
    CHECK(mentions(backward, "relu_backward max_pool2d_backward"));
    graph_after({prune, match_patterns}, gradient_of(twice), {x});
    graph_after({optimize}, gradient_of(gradient_of(once)), {x});
  }
  const Program also_returned = [&](const List& x) {
    const Tensor y = relu(x[0]);
    return List{max_pool2d(y, 2, options), y};
  };
  CHECK(ops_of(graph_after({match_patterns}, also_returned, {tied})) == "relu max_pool2d");
}

TEST_CASE("fuse_loops gathers a chain with its broadcasts and its sum") {
  const Program f = [](const List& x) { return List{sum(exp(x[0] * x[1]) - 1, 0)}; };
  CHECK(ops_of(graph_after({fuse_loops}, f, {noise({4, 3}), noise({3})})) == "fused(multiply exp subtract sum)");
}

TEST_CASE("fuse_loops ends a loop where another op, or the loop itself, needs a whole result") {
  const Program around_matmul = [](const List& x) {
    const Tensor y = sin(cos(x[0]));
    return List{tanh(matmul(y, y) + y)};
  };
  CHECK(ops_of(graph_after({fuse_loops}, around_matmul, {noise({3, 3})})) == "fused(cos sin) matmul fused(add tanh)");
  const Program normalise = [](const List& x) {
    const Tensor y = exp(x[0]);
    return List{log(y / sum(y, 1, true))};
  };
  for (const int64_t columns : {1, 3}) {
    CHECK(ops_of(graph_after({fuse_loops}, normalise, {noise({3, columns})})) == "fused(exp sum) fused(divide log)");
  }
}

TEST_CASE("fuse_loops makes one loop of an optimizer update in plain ops") {
  const Program update = [](const List& x) {
    const Tensor gradient = x[0] + 0.01 * x[1];
    const Tensor first = 0.9 * x[2] + 0.1 * gradient, second = 0.99 * abs(x[3]) + 0.01 * square(gradient);
    return List{first, second, x[1] - 0.1 * first / (sqrt(second) + 1e-8)};
  };
  CHECK(graph_after({optimize}, update, {noise({99}), noise({99}), noise({99}), noise({99})}).nodes.size() == 1);
}

TEST_CASE("optimize applies no algebra that is false in floating point") {
  const Program f = traced([](const List& given) {
    const Tensor &x = given[0], &same = given[0];
    return List{x * 0, x - same, 1 / (x + 0), x / same, (x + 1) - x, (x + 1e17) - 1e17, x == same};
  });
  const List results = f({awkward()});
  expect_equal(results[0], numbers({NAN, NAN, NAN, 0, 0, 0, 0}));
  expect_equal(results[1], numbers({NAN, NAN, NAN, 0, 0, 0, 0}));
  expect_equal(results[2], numbers({NAN, 0, 0, INFINITY, INFINITY, 1e-16, -0.5}));
  expect_equal(results[3], numbers({NAN, NAN, NAN, NAN, NAN, 1, 1}));
  expect_equal(results[4], numbers({NAN, NAN, NAN, 1, 1, 0, 1}));
  expect_equal(results[5], numbers({NAN, INFINITY, -INFINITY, 0, 0, 1e16, 0}));
  expect_equal(results[6], numbers({0, 1, 1, 1, 1, 1, 1}).astype(DType::boolean));
}

TEST_CASE("optimize lets NaN through the relu after a product") {
  const Program f = traced([](const List& x) { return List{relu(linear(x[0], x[1], x[2]))}; });
  expect_equal(f({tensor({{NAN, 1.0}, {-3.0, 1.0}}), ones({2, 2}), ones({2})})[0], tensor({{NAN, NAN}, {0.0, 0.0}}));
}

TEST_CASE("the passes reach the bodies of control flow") {
  const Program f = [](const List& x) {
    return List{cond(x[0] > 0, [&] { return sin(x[0] * 1 + 2); }, [&] { return x[0]; })};
  };
  const Graph graph = graph_after({simplify, fuse_kernels}, f, {number(1)});
  CHECK(ops_of(subgraphs_of(graph.nodes.back().attrs)[0]) == "fused(add sin)");
}

}  // namespace
}  // namespace reel::graph
