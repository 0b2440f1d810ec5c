// The CPU's f32 attention, products and Winograd convolutions, at sizes that cut their blocks and panels unevenly. In
// f64 these ops take other kernels, which the op table checks against PyTorch.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <functional>
#include <vector>

#include "reel/reel.h"
#include "tests/ops/instruction_sets.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

using List = std::vector<Tensor>;
using Function = std::function<Tensor(const List&)>;

// The gradients of the value's product with `seed`, and the value, all computed in `dtype`.
List with_gradients(const Function& function, List inputs, const Tensor& seed, DType dtype) {
  for (Tensor& x : inputs) x = x.astype(dtype);
  GradientTape tape;
  tape.watch(inputs);
  const Tensor y = function(inputs);
  List results = tape.gradient(y, inputs, seed.astype(dtype));
  results.push_back(y);
  return results;
}

void expect_as_in_f64(const Function& function, const List& inputs, double tolerance) {
  const Tensor seed = random::normal(function(inputs).shape());
  const List expected = with_gradients(function, inputs, seed, DType::f64);
  for_each_instruction_set([&] {
    const List actual = with_gradients(function, inputs, seed, DType::f32);
    for (size_t i = 0; i < expected.size(); ++i) {
      CAPTURE(i);
      expect_close(actual[i].astype(DType::f64), expected[i], Tolerance{1e-5, tolerance});
    }
  });
}

TEST_CASE("attention is right for any numbers of queries, keys and features", "[cpu]") {
  random::seed(1);
  const Shape sizes[] = {{1, 1, 1, 1},      {1, 300, 64, 64},   {7, 5, 3, 20},   {5, 77, 32, 9},    {128, 128, 32, 32},
                         {131, 250, 20, 7}, {300, 200, 17, 70}, {97, 257, 8, 8}, {900, 900, 4, 90}, {200, 420, 400, 5}};
  for (const Shape& size : sizes) {
    for (const bool causal : {false, true}) {
      CAPTURE(size, causal);
      // The heads are interleaved in the queries and the values, and not in the keys.
      const List inputs{random::normal({1, size[0], 2, size[2]}), random::normal({1, 2, size[1], size[2]}),
                        random::normal({1, size[1], 2, size[3]})};
      const Tensor mask = size[0] % 2 == 0 ? Tensor() : random::bernoulli({size[0], size[1]}, 0.8);
      const auto attend = [&](const List& x) {
        return scaled_dot_product_attention(swapaxes(x[0], 1, 2), x[1], swapaxes(x[2], 1, 2),
                                            {.mask = mask, .causal = causal});
      };
      expect_as_in_f64(attend, inputs, 1e-4);
    }
  }
}

TEST_CASE("a NaN in a key reaches only the queries that see that key", "[cpu]") {
  const Tensor positions = expand_dims(arange(40), 1), x = ones({40, 8});
  for_each_instruction_set([&] {
    const Tensor y = scaled_dot_product_attention(x, where(positions == 21, NAN, x), x, {.causal = true});
    expect_close(y, where(positions >= 21, NAN, x));
  });
}

TEST_CASE("a product is right where it prefetches or packs its left operand", "[cpu]") {
  random::seed(2);
  for (const Shape& size : {Shape{701, 100, 133}, {100, 530, 401}, {131, 1190, 260}}) {
    CAPTURE(size);
    expect_as_in_f64([](const List& x) { return matmul(x[0], x[1]); },
                     {random::normal({size[0], size[2]}), random::normal({size[2], size[1]})}, 1e-3);
  }
}

TEST_CASE("a 3x3 convolution is right when its channels end in a partial panel", "[cpu]") {
  random::seed(3);
  for (const Shape& size : {Shape{33, 45, 0}, {70, 81, 1}, {790, 35, 2}}) {
    CAPTURE(size);
    expect_as_in_f64(
        [&](const List& x) { return conv2d(x[0], x[1], x[2], {.padding = size[2]}); },
        {random::normal({5, size[0], 13, 14}), random::normal({size[1], size[0], 3, 3}), random::normal({size[1]})},
        1e-3);
  }
}

}  // namespace
}  // namespace reel::testing
