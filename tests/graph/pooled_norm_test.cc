// Batch norm fused with max pooling, and the backward ops that write over an input.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "reel/graph/passes/passes.h"
#include "tests/graph/one_graph.h"
#include "tests/support/expect.h"

namespace reel::graph {
namespace {

using namespace testing;

bool is_fused(const Graph& graph) { return ops_of(graph).find("batch_norm_max_pool2d_backward") != std::string::npos; }

// The images come with their channels last.
Tensor normalized(const List& x) { return batch_norm(moveaxis(x[0], -1, 1), {x[1], x[2]}).output; }

// The weight has both signs and a zero, which ties all of a channel's values.
List arguments_for(const Tensor& images) {
  const int64_t channels = images.shape()[-1];
  return {images, where(arange(channels) == 1, 0, random::normal({channels})), random::normal({channels})};
}

TEST_CASE("a batch norm and a max pool are fused for any windows that lie side by side", "[cpu]") {
  random::seed(1);
  const Size2d kernel = GENERATE(Size2d(2), Size2d(3, 2), Size2d(1, 5));
  const Program f = [&](const List& x) { return List{max_pool2d(relu(normalized(x)), kernel)}; };
  for (const Shape& shape : {Shape{2, 6, 10, 16}, {3, 7, 11, 21}, {1, 5, 5, 1}, {9, 23, 18, 35}}) {
    CAPTURE(kernel.height, kernel.width, shape);
    CHECK(is_fused(graph_after({optimize}, gradient_of(f), arguments_for(random::normal(shape)))));
    graph_after({optimize}, gradient_of(f), arguments_for(random::integers(shape, 0, 3).astype(DType::f32)));
  }
}

TEST_CASE("a fused batch norm and max pool keep large means, large spreads and NaN", "[cpu]") {
  random::seed(2);
  const Program pooled = [](const List& x) { return List{max_pool2d(normalized(x), 2)}; };
  const Program f = [&](const List& x) {
    GradientTape tape;
    tape.watch(x);
    const auto [y, mean, variance] = batch_norm(x[0], {x[1], x[2]});
    const Tensor peaks = max_pool2d(y, 2);
    List results = tape.gradient(sin(peaks), x);
    results.insert(results.end(), {peaks, mean, log(variance)});
    return results;
  };
  const Tensor x = random::normal({4, 6, 6, 6});
  const Tensor spoilt = reshape(arange(x.size()), x.shape()) == 50;
  for (const Tensor& images : {x + 1e5, x * 1e15, where(spoilt, NAN, x), where(spoilt, INFINITY, x)}) {
    CHECK(is_fused(graph_after({optimize}, f, arguments_for(images))));
  }
  graph_after({optimize}, gradient_of(gradient_of(pooled)), arguments_for(x));
}

TEST_CASE("a batch norm stays apart from a max pool if windows overlap, or if its result has another reader", "[cpu]") {
  random::seed(3);
  const List arguments = arguments_for(random::normal({2, 17, 17, 3}));
  const Program programs[] = {
      [](const List& x) { return List{max_pool2d(normalized(x), 3, {.stride = 2})}; },
      [](const List& x) { return List{max_pool2d(normalized(x), 2, {.padding = 1})}; },
      [](const List& x) { return List{max_pool2d(normalized(x), 17)}; },
      [](const List& x) {
        const Tensor y = normalized(x);
        return List{max_pool2d(y, 2), y};
      },
  };
  for (const Program& f : programs) CHECK(!is_fused(graph_after({optimize}, gradient_of(f), arguments)));
}

TEST_CASE("a backward op that could write over its input spares one that is still needed") {
  random::seed(4);
  const Tensor labels = random::integers({9}, 0, 37);
  const bool keeps = GENERATE(false, true);
  const Program f = [&](const List& x) {
    GradientTape tape;
    tape.watch(x);
    const Tensor hidden = sin(x[0]), normed = batch_norm(layer_norm(hidden, {37}) + hidden).output;
    const Tensor logits = keeps ? normed + hidden : normed;
    const Tensor gradient = tape.gradient(nn::cross_entropy(logits, labels), x[0]);
    return List{keeps ? gradient + logits : gradient};
  };
  expect_traced_as_eager(f, {random::normal({9, 37})});
}

}  // namespace
}  // namespace reel::graph
