// What runs on cuBLASLt and cuDNN, at the sizes and in the layouts that reach their special kernels. The expected
// values are the CPU's, in f64.

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <functional>
#include <future>
#include <vector>

#include "reel/reel.h"
#include "tests/support/expect.h"
#include "tests/support/switched.h"

namespace reel::testing {
namespace {

using List = std::vector<Tensor>;
using Function = std::function<Tensor(const List&)>;

constexpr Device cpu = Device::cpu();

// On the CPU, as all inputs are until they are used.
Tensor sample(const Shape& shape, DType dtype) { return random::uniform(shape, -1, 1, DType::f32, cpu).astype(dtype); }

List on_gpu(List tensors) {
  for (Tensor& x : tensors) x = x.to(default_device());
  return tensors;
}

// Row-major copies that start one element after an aligned address.
List misaligned_on_gpu(List tensors) {
  for (Tensor& x : tensors) {
    const Tensor longer = concat({zeros({1}, x.dtype(), cpu), flatten(x)}).to(default_device());
    x = reshape(longer[Slice(1, {})], x.shape());
  }
  return tensors;
}

List exact(List tensors) {
  for (Tensor& x : tensors) x = x.astype(DType::f64);
  return tensors;
}

// The result, and its gradients for all inputs but the last, which is the result's own gradient.
List with_gradients(const Function& function, const List& inputs) {
  const List sources(inputs.begin(), inputs.end() - 1);
  GradientTape tape;
  tape.watch(sources);
  const Tensor y = function(sources);
  List results = tape.gradient(y, sources, inputs.back());
  results.push_back(y);
  return results;
}

// Sums cancel, so an error is measured against the largest element.
void expect_near(const List& actual, const List& expected, double relative) {
  for (size_t i = 0; i < expected.size(); ++i) {
    CAPTURE(i);
    const Tolerance tolerance{.absolute = relative * max(abs(expected[i])).item<double>()};
    expect_close(actual[i].to(cpu).astype(DType::f64), expected[i], tolerance);
  }
}

// Eagerly and in a graph, on aligned and on misaligned inputs. A graph is captured in its second run.
void expect_as_on_cpu(const Function& function, const std::vector<Shape>& shapes, DType dtype) {
  CAPTURE(dtype, shapes);
  random::seed(1, cpu);
  List inputs;
  for (const Shape& shape : shapes) inputs.push_back(sample(shape, dtype));
  inputs.push_back(sample(function(exact(inputs)).shape(), dtype));
  const List expected = with_gradients(function, exact(inputs));
  const auto eager = [&](const List& x) { return with_gradients(function, x); };
  for (const List& given : {on_gpu(inputs), misaligned_on_gpu(inputs)}) {
    expect_near(eager(given), expected, tolerance_of(dtype).relative);
    const auto traced = trace(eager);
    for (int run = 0; run < 2; ++run) expect_near(traced(given), expected, tolerance_of(dtype).relative);
  }
}

Tensor product(const List& x) { return matmul(x[0], x[1]); }

Function convolution(Conv2dOptions options) {
  return [=](const List& x) { return conv2d(x[0], x[1], x.size() > 2 ? x[2] : Tensor(), options); };
}

Function attention(const Tensor& mask, bool causal) {
  return [=, copy = mask.defined() ? mask.to(default_device()) : mask](const List& x) {
    return scaled_dot_product_attention(x[0], x[1], x[2], {x[0].device() == cpu ? mask : copy, causal, 0.5});
  };
}

TEST_CASE("cuBLASLt: products of the tensor cores' sizes, with a bias or an addend") {
  const DType dtype = GENERATE(DType::f16, DType::bf16, DType::f32, DType::f64);
  expect_as_on_cpu(product, {{128, 256}, {256, 64}}, dtype);
  expect_as_on_cpu([](const List& x) { return linear(x[0], x[1], x[2]); }, {{128, 256}, {64, 256}, {64}}, dtype);
  expect_as_on_cpu([](const List& x) { return product(x) + x[2]; }, {{3, 32, 64}, {3, 64, 48}, {3, 32, 48}}, dtype);
}

TEST_CASE("cuBLASLt: batches, views and vectors") {
  const auto check = [](const Function& function, const std::vector<Shape>& shapes) {
    expect_as_on_cpu(function, shapes, DType::f32);
  };
  check(product, {{5, 7}, {3, 7, 9}});
  check(product, {{2, 1, 5, 7}, {3, 7, 9}});
  check([](const List& x) { return product(x) + x[2]; }, {{3, 5, 7}, {3, 7, 9}, {9}});
  check([](const List& x) { return product(x) + x[2]; }, {{5, 7}, {7, 1}, {1}});
  check([](const List& x) { return product(x) + transpose(x[2]); }, {{5, 1}, {1, 9}, {9, 5}});
  check([](const List& x) { return matmul(swapaxes(x[0], 1, 2), transpose(x[1], {0, 2, 3, 1})); },
        {{2, 5, 3, 8}, {2, 6, 3, 8}});
  check([](const List& x) { return matmul(x[0][{Slice(), Slice(3, 10)}], x[1][Slice({}, {}, -1)]); },
        {{5, 12}, {7, 9}});
  check([](const List& x) { return matmul(x[0][Slice({}, {}, -1)], broadcast_to(x[1], {3, 7, 9})); }, {{3, 5, 7}, {9}});
}

TEST_CASE("cuBLASLt and cuDNN: halves are summed in f32") {
  // In f16 a sum of ones stops at 2048, and in bf16 at 256.
  const DType dtype = GENERATE(DType::f16, DType::bf16);
  const auto filled = [&](const Shape& shape, double value) { return full(shape, value, dtype); };
  expect_equal(matmul(filled({8, 8192}, 1), filled({8192, 8}, 1)), filled({8, 8}, 8192));
  expect_equal(conv2d(filled({1, 512, 4, 4}, 1), filled({8, 512, 4, 4}, 1)), filled({1, 8, 1, 1}, 8192));
}

TEST_CASE("cuDNN: convolutions of the tensor cores' sizes, with a bias and an addend") {
  const DType dtype = GENERATE(DType::f16, DType::bf16, DType::f32, DType::f64);
  const Function block = [](const List& x) { return convolution({.padding = 1})(x) + x[3]; };
  expect_as_on_cpu(block, {{4, 32, 8, 8}, {64, 32, 3, 3}, {64}, {4, 64, 8, 8}}, dtype);
  // These inputs are read where they lie, misaligned or not.
  const Function channels_last = [](const List& x) {
    return conv2d(transpose(x[0], {0, 3, 1, 2}), transpose(x[1], {0, 3, 1, 2}), {.stride = 2});
  };
  expect_as_on_cpu(channels_last, {{2, 9, 9, 16}, {16, 3, 3, 16}}, dtype);
}

TEST_CASE("cuDNN: groups, dilation, and axes of size 1") {
  const DType dtype = GENERATE(DType::bf16, DType::f32);
  expect_as_on_cpu(convolution({{2, 1}, {1, 2}, {1, 2}, 2}), {{2, 6, 9, 8}, {4, 3, 3, 2}}, dtype);
  expect_as_on_cpu(convolution({.padding = 1, .groups = 8}), {{2, 8, 6, 6}, {8, 1, 3, 3}}, dtype);
  expect_as_on_cpu(convolution({}), {{1, 1, 1, 7}, {1, 1, 1, 3}}, dtype);
}

TEST_CASE("cuDNN: a convolution that one thread has prepared runs on the next") {
  const List inputs{sample({2, 8, 7, 5}, DType::f32), sample({8, 8, 2, 2}, DType::f32)}, given = on_gpu(inputs);
  const Tensor expected = convolution({})(exact(inputs));
  for (int round = 0; round < 2; ++round) {
    const auto start = [&] { return std::async(std::launch::async, convolution({}), given); };
    auto first = start(), second = start();
    expect_near({first.get(), second.get()}, {expected, expected}, tolerance_of(DType::f32).relative);
  }
}

TEST_CASE("cuDNN: attention") {
  const DType dtype = GENERATE(DType::f16, DType::bf16);
  const bool causal = GENERATE(false, true);
  CAPTURE(causal);
  expect_as_on_cpu(attention({}, causal), {{2, 2, 128, 64}, {2, 2, 128, 64}, {2, 2, 128, 64}}, dtype);
  expect_as_on_cpu(attention({}, causal), {{1, 1, 45, 64}, {1, 1, 37, 64}, {1, 1, 37, 32}}, dtype);
  const Function of_one_projection = [=](const List& x) {
    const Tensor parts = transpose(x[0], {2, 0, 3, 1, 4});
    return attention({}, causal)({parts[0], parts[1], parts[2]});
  };
  expect_as_on_cpu(of_one_projection, {{2, 40, 3, 2, 64}}, dtype);
}

TEST_CASE("cuDNN: attention with masks that leave some queries no key") {
  const bool causal = GENERATE(false, true);
  const auto [dtype, shape] =
      GENERATE(std::pair{DType::bf16, Shape{2, 2, 40, 45}}, std::pair{DType::f16, Shape{40, 45}},
               std::pair{DType::f16, Shape{2, 1, 1, 45}}, std::pair{DType::bf16, Shape{40, 1}});
  CAPTURE(causal, shape);
  // The last row or the last of the batch sees nothing. The first three keys are hidden too, if there are that many.
  random::seed(2, cpu);
  Shape first(shape.size(), 1);
  first[0] = shape[0];
  const Tensor sighted = reshape(arange(shape[0], {}, cpu) < shape[0] - 1, first);
  const Tensor shown = arange(shape[-1], {}, cpu) >= (shape[-1] > 3 ? 3 : 0);
  const Tensor seen = where(sighted, where(shown, random::uniform(shape, DType::f32, cpu), 0), 0) > 0.3;
  const std::vector<Shape> shapes{{2, 2, 40, 64}, {2, 2, 45, 64}, {2, 2, 45, 64}};
  for (const Tensor& mask : {seen, where(seen, sample(shape, dtype), -INFINITY)}) {
    expect_as_on_cpu(attention(mask, causal), shapes, dtype);
    const Tensor y =
        attention(mask, causal)(on_gpu({sample(shapes[0], dtype), sample(shapes[1], dtype), sample(shapes[2], dtype)}))
            .to(cpu);
    const Tensor blind = y[{-1, Slice(), -1}];
    expect_equal(blind, zeros_like(blind));
  }
}

// Attention with dropout, from a fixed seed. The inputs are the query, the key, the value, and perhaps a mask.
struct Dropping {
  Tensor operator()(const List& x) const {
    random::seed(3, x[0].device());
    return scaled_dot_product_attention(
        x[0], x[1], x[2],
        {.mask = x.size() > 3 ? x[3] : Tensor(), .causal = causal, .dropout = 0.25, .window = window});
  }

  // With the identity for the values, the output is the weights. That shows which ones the GPU's forward pass drops.
  Tensor kept(List x) const {
    x[2] = broadcast_to(eye(x[1].shape()[2], x[2].dtype(), cpu), x[2].shape());
    return ((*this)(on_gpu(x)) > 0).to(cpu);
  }

  // The same attention in plain ops, with the given weights kept.
  Function keeping(const Tensor& kept) const {
    return [*this, kept](const List& x) {
      const Tensor identity = broadcast_to(eye(x[1].shape()[2], x[2].dtype(), cpu), x[2].shape());
      const Tensor weights = scaled_dot_product_attention(
          x[0], x[1], identity, {.mask = x.size() > 3 ? x[3] : Tensor(), .causal = causal, .window = window});
      return matmul(where(kept, weights / 0.75, 0), repeat(x[2], x[0].shape()[1] / x[2].shape()[1], 1));
    };
  }

  bool causal = false;
  std::optional<int64_t> window = {};
};

TEST_CASE("cuDNN: the gradients of attention drop the weights that its forward pass has dropped") {
  // With a mask and 64 keys, only the forward pass is fused. The mask's own gradient never is.
  const auto [dtype, attend, keys, key_heads, has_mask] =
      GENERATE(std::tuple{DType::bf16, Dropping{}, 40, 2, false}, std::tuple{DType::f16, Dropping{true}, 40, 2, false},
               std::tuple{DType::bf16, Dropping{}, 40, 2, true}, std::tuple{DType::bf16, Dropping{}, 64, 2, true},
               std::tuple{DType::bf16, Dropping{true, 9}, 40, 1, false});
  CAPTURE(dtype, attend.causal, keys, key_heads, has_mask);
  List inputs{sample({2, 2, 48, 16}, dtype), sample({2, key_heads, keys, 16}, dtype),
              sample({2, key_heads, keys, keys}, dtype)};
  if (has_mask) inputs.push_back(sample({48, keys}, dtype));
  const Tensor kept = attend.kept(inputs);
  if (!attend.causal) CHECK(std::abs(mean(kept.astype(DType::f32)).item<double>() - 0.75) < 0.025);
  CHECK(any(kept[0] != kept[1]).item<bool>());

  inputs.push_back(sample({2, 2, 48, keys}, dtype));
  const List expected = with_gradients(attend.keeping(kept), exact(inputs)), given = on_gpu(inputs);
  const auto eager = [attend = attend](const List& x) { return with_gradients(attend, x); };
  expect_near(eager(given), expected, tolerance_of(dtype).relative);
  const auto traced = trace(eager);
  for (int run = 0; run < 2; ++run) expect_near(traced(given), expected, tolerance_of(dtype).relative);
}

TEST_CASE("cuDNN: forward mode and batches of gradients drop the same weights too") {
  const List inputs{sample({1, 2, 24, 16}, DType::bf16), sample({1, 2, 16, 16}, DType::bf16),
                    sample({1, 2, 16, 16}, DType::bf16)};
  const Tensor direction = sample({1, 2, 24, 16}, DType::bf16), grads = sample({3, 1, 2, 24, 16}, DType::bf16);
  const auto derivatives = [](const Function& attend, const List& x, const List& given) {
    const auto of_query = [&](const Tensor& query) { return attend({query, x[1], x[2]}); };
    const auto [y, tangent] = jvp(of_query, x[0], given[0]);
    const auto [same_y, pull_back] = vjp(of_query, x[0]);
    return List{y, tangent, vmap([&, pull = pull_back](const Tensor& grad) { return pull(grad); })(given[1])};
  };
  const Dropping attend;
  expect_near(derivatives(attend, on_gpu(inputs), on_gpu({direction, grads})),
              derivatives(attend.keeping(attend.kept(inputs)), exact(inputs), exact({direction, grads})),
              tolerance_of(DType::bf16).relative);
}

TEST_CASE("cuDNN: each replay of attention drops other weights") {
  const Tensor x = sample({1, 1, 16, 16}, DType::bf16).to(default_device());
  const auto attend = trace([&] { return scaled_dot_product_attention(x, x, x, {.dropout = 0.5}); });
  Tensor last = attend();
  for (int call = 0; call < 3; ++call) {
    const Tensor next = attend();
    CHECK(any(next != std::exchange(last, next)).item<bool>());
  }
}

TEST_CASE("cuDNN: attention and its gradients never hold the scores") {
  const int64_t positions = 1024;
  const Tensor x = sample({1, 1, positions, 16}, DType::bf16).to(default_device());
  const Function masked = attention(arange(positions, {}, cpu) < 1000, true);
  const Function dropping = [](const List& y) {
    return scaled_dot_product_attention(y[0], y[1], y[2], {.causal = true, .dropout = 0.1});
  };
  const Function& attend = GENERATE(false, true) ? dropping : masked;
  memory::reset_peak(default_device());
  const size_t before = memory::stats(default_device()).bytes_in_use;
  with_gradients(attend, {x, x, x, x});
  CHECK(memory::stats(default_device()).peak_bytes_in_use - before < positions * positions * itemsize(x.dtype()));
}

TEST_CASE("cuBLASLt and cuDNN: TF32 is used only while it is on") {
  // TF32 rounds this to 1, which is off by 2e-4.
  const double value = 1 + std::ldexp(1, -12);
  const List matrices{full({128, 128}, value, DType::f32, cpu), ones({128, 128}, DType::f32, cpu)};
  const List images{full({4, 64, 8, 8}, value, DType::f32, cpu), ones({64, 64, 1, 1}, DType::f32, cpu)};
  const auto check = [&](double relative) {
    expect_near({product(on_gpu(matrices))}, {product(exact(matrices))}, relative);
    expect_near({convolution({})(on_gpu(images))}, {convolution({})(exact(images))}, relative);
  };
  {
    const Switched tf32(set_tf32);
    check(std::ldexp(1, -11));
  }
  check(0);
}

TEST_CASE("cuDNN: deterministic gradients have the same bits in every run") {
  const auto check = [](const Function& function, const std::vector<Shape>& shapes, DType dtype) {
    List inputs;
    for (const Shape& shape : shapes) inputs.push_back(sample(shape, dtype));
    const List given = on_gpu(inputs);
    with_gradients(function, given);  // What is chosen here must not be kept.
    const Switched deterministic(set_deterministic);
    const List first = with_gradients(function, given);
    expect_near(first, with_gradients(function, exact(inputs)), tolerance_of(dtype).relative);
    for (int run = 0; run < 4; ++run) {
      const List again = with_gradients(function, given);
      for (size_t i = 0; i < first.size(); ++i) expect_equal(again[i], first[i]);
    }
  };
  check(convolution({.padding = 1}), {{16, 8, 12, 12}, {8, 8, 3, 3}, {16, 8, 12, 12}}, DType::f32);
  check(attention({}, true), std::vector<Shape>(4, {1, 1, 384, 64}), DType::bf16);
}

}  // namespace
}  // namespace reel::testing
