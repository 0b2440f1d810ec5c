// Norms with the loops around them. Only a GPU fuses them, so on the CPU this checks just the values.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "reel/graph/passes/passes.h"
#include "tests/graph/one_graph.h"

namespace reel::graph {
namespace {

using namespace testing;

// The fused norms among the ops, such as "[batch_norm relu]".
void expect_fused(const Program& program, const List& arguments, const std::string& expected) {
  const std::string ops = ops_of(graph_after({optimize}, program, arguments));
  std::string found;
  for (size_t at = ops.find('['); at != std::string::npos; at = ops.find('[', at + 1)) {
    found += ops.substr(at, ops.find(']', at) + 1 - at);
  }
  INFO(ops);
  CHECK(found == (default_device() == Device::cpu() ? "" : expected));
}

Tensor normed(const Tensor& x, const Tensor& weight) {
  return batch_norm(x, {.weight = weight, .bias = weight}).output;
}

TEST_CASE("fuse_norms takes in a residual and an activation, and their gradients") {
  const bool channels_last = GENERATE(false, true);
  const auto image = [&](const Tensor& x) { return channels_last ? moveaxis(x, -1, 1) : x; };
  const List x{noise({3, 4, 4, 4}), noise({3, 4, 4, 4}), noise({4})};
  const Program block = [&](const List& y) { return List{relu(normed(relu(normed(image(y[0]), y[2])), y[2]) + y[1])}; };
  expect_fused(block, x, "[batch_norm relu][batch_norm add relu]");
  expect_fused(gradient_of(block), x,
               "[batch_norm relu][batch_norm add relu cos relu_backward][batch_norm_backward relu_backward]");
}

TEST_CASE("fuse_norms reaches through the reshapes around a layer norm") {
  const List x{noise({2, 3, 8}), noise({2, 3, 8}), noise({1, 1, 1}), noise({8})};
  const auto layer = [](const List& y) { return layer_norm(y[0], {8}, {.weight = y[3]}); };
  const Program two_results = [&](const List& y) {
    const Tensor total = y[1] - layer(y) * y[2];
    return List{total, total.astype(DType::f32), total > 0};
  };
  expect_fused(two_results, x, "[layer_norm multiply subtract astype less]");
  expect_fused(gradient_of([&](const List& y) { return List{y[0] + layer(y)}; }), x,
               "[layer_norm add cos][layer_norm_backward add]");
  expect_fused([&](const List& y) { return List{layer(y) * y[3]}; }, x, "");  // A row does not broadcast to the matrix.
}

TEST_CASE("fuse_norms computes a backward op's gradient as it reads it") {
  const List x{noise({2, 3, 8}), noise({8}), noise({8, 8})};
  const auto between_products = [](const auto& norm) {
    return gradient_of([=](const List& y) { return List{matmul(tanh(norm(matmul(y[0], y[2]), y[1])), y[2])}; });
  };
  expect_fused(between_products([](const Tensor& y, const Tensor& w) { return layer_norm(y, {8}, {.weight = w}); }), x,
               "[layer_norm tanh][tanh_backward layer_norm_backward]");
  expect_fused(between_products([](const Tensor& y, const Tensor& w) { return normed(y, w[Slice(0, 3)]); }), x,
               "[batch_norm tanh][tanh_backward batch_norm_backward]");
}

TEST_CASE("fuse_norms leaves a norm whose result is shared, grows, or is summed, or whose statistics cannot wait") {
  const List x{noise({5, 4}), noise({4}), noise({2, 5, 4})};
  const auto shared = [](const List& y) {
    const Tensor z = normed(y[0], y[1]);
    return List{z, relu(z)};
  };
  const auto impatient = [](const List& y) {
    const auto [z, mean, variance] = batch_norm(y[0]);
    return List{z * softmax(mean, 0)};
  };
  expect_fused(shared, x, "");
  expect_fused(impatient, x, "");
  expect_fused([](const List& y) { return List{normed(y[0], y[1]) * y[2]}; }, x, "");
  expect_fused([](const List& y) { return List{sum(exp(normed(y[0], y[1])), 0)}; }, x, "");
  expect_fused([](const List& y) { return List{normed(y[0], y[1]) * normed(-y[0], y[1]) * y[1]}; }, x,
               "[batch_norm multiply multiply]");
}

}  // namespace
}  // namespace reel::graph
