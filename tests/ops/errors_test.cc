// Bad shapes, axes, dtypes, indices and sizes: each is an error that names the op and what was wrong.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <cstdint>

#include "reel/reel.h"
#include "tests/ops/dtypes.h"
#include "tests/support/expect.h"

// Saves a lambda on every line.
#define EXPECT_ERROR(expression, ...) expect_error([&] { static_cast<void>(expression); }, {__VA_ARGS__})

namespace reel::testing {
namespace {

constexpr int64_t huge = int64_t{1} << 29;

TEST_CASE("errors of elementwise ops") {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(x + ones({2}), "add", "f32[2, 3]", "f32[2]", "broadcast");
  EXPECT_ERROR(x < ones({3, 0}), "less", "f32[2, 3]", "f32[3, 0]");
  EXPECT_ERROR(where(x, x, x), "where", "f32[2, 3]", "bool");
  EXPECT_ERROR(where(x > 0, x, ones({4})), "where", "[2, 3]", "f32[4]");
  EXPECT_ERROR(-(x > 0), "negative", "bool[2, 3]");
  EXPECT_ERROR((x > 0) - (x > 1), "subtract", "bool[2, 3]");
  EXPECT_ERROR(maximum(ones({2}, DType::u8), 300), "maximum", "300", "u8");
  EXPECT_ERROR(exp(Tensor()), "undefined");
}

TEST_CASE("integer division by 0 and negative integer powers are errors, wherever they stand") {
  for (const DType dtype : integer_dtypes) {
    for (const int64_t size : {1, 300007}) {
      const Tensor x = ones({size}, dtype);
      const Tensor last_is_zero = (arange(size) < size - 1).astype(dtype);
      EXPECT_ERROR(floor_divide(x, last_is_zero), "floor_divide", "division by zero");
      EXPECT_ERROR(x % last_is_zero, "remainder", "division by zero");
      if (!is_unsigned_integer(dtype)) EXPECT_ERROR(pow(x, last_is_zero - 1), "pow", "negative");
      expect_equal(floor_divide(x, x), ones({size}, dtype));
    }
  }
}

TEST_CASE("a compound assignment that fails leaves the tensor as it was") {
  Tensor x = ones({2, 300});
  EXPECT_ERROR(x += ones({2}), "add");
  expect_equal(x, ones({2, 300}));
}

TEST_CASE("errors of reductions") {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(sum(x, 2), "sum", "axis 2", "f32[2, 3]", "-2 to 1");
  EXPECT_ERROR(mean(x, -3), "mean", "axis -3");
  EXPECT_ERROR(var(x, INT64_MIN), "var", "out of range");
  EXPECT_ERROR(any(x, 5), "any", "axis 5");
  EXPECT_ERROR(max(x, {1, -1}), "max", "twice");
  EXPECT_ERROR(sum(tensor(1.0), 0), "sum", "no axes");
  EXPECT_ERROR(max(ones({2, 0}), 1), "max", "empty", "f32[2, 0]");
  EXPECT_ERROR(min(ones({0})), "min", "empty");
  EXPECT_ERROR(argmax(ones({0, 2}), 0), "argmax", "empty");
  EXPECT_ERROR(argmin(ones({0, 2})), "argmin", "empty");
  EXPECT_ERROR(sum_to(x, {2}), "sum_to", "[2]", "f32[2, 3]");
}

TEST_CASE("errors of views") {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(reshape(x, {4, -1}), "reshape", "f32[2, 3]", "[4, -1]");
  EXPECT_ERROR(reshape(x, {-1, -1}), "reshape", "[-1, -1]");
  EXPECT_ERROR(reshape(x, {-2, -3}), "reshape", "[-2, -3]");
  EXPECT_ERROR(reshape(ones({0}), {0, -1}), "reshape", "[0, -1]");
  EXPECT_ERROR(reshape(ones({0}), {huge, huge, 64}), "reshape");  // The product is 0 modulo 2^64.
  EXPECT_ERROR(flatten(x, 1, 0), "flatten", "after");
  EXPECT_ERROR(expand_dims(x, 3), "expand_dims", "axis 3", "-3 to 2");
  EXPECT_ERROR(expand_dims(ones(Shape(max_ndim, 1)), 0), "at most 64 axes");
  EXPECT_ERROR(squeeze(x, 1), "squeeze", "size 3");
  EXPECT_ERROR(transpose(x, {0}), "transpose", "[0]", "f32[2, 3]");
  EXPECT_ERROR(transpose(x, {0, 0}), "transpose", "twice");
  EXPECT_ERROR(swapaxes(x, 0, 2), "swapaxes", "axis 2");
  EXPECT_ERROR(matrix_transpose(x[0]), "matrix_transpose", "f32[3]");
  EXPECT_ERROR(broadcast_to(x, {3}), "broadcast_to", "f32[2, 3]", "[3]");
  EXPECT_ERROR(broadcast_to(x, {-1, 2, 3}), "broadcast_to", "negative");
}

TEST_CASE("errors of indexing and joining") {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(x[2], "index", "2 is out of range", "axis 0", "f32[2, 3]");
  EXPECT_ERROR((x[{0, -4}]), "index", "-4 is out of range", "axis 1");
  EXPECT_ERROR(x[INT64_MIN], "index", "out of range");
  EXPECT_ERROR((x[{0, 0, 0}]), "index", "too many");
  EXPECT_ERROR(x[Slice(0, 1, 0)], "step", "0");
  EXPECT_ERROR(slice(x, 2, Slice()), "slice", "axis 2");
  EXPECT_ERROR(concat({}), "concat", "no tensors");
  EXPECT_ERROR(concat({x, ones({3, 2})}), "concat", "f32[2, 3]", "f32[3, 2]");
  EXPECT_ERROR(concat({x, x[0]}), "concat", "f32[3]");
  EXPECT_ERROR(stack({x, ones({1, 3})}), "stack", "f32[2, 3]", "f32[1, 3]");
  EXPECT_ERROR(stack({x, x}, -4), "stack", "axis -4");
}

TEST_CASE("errors of gather and scatter") {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(gather(x, x, 0), "gather", "f32[2, 3]", "integers");
  EXPECT_ERROR(gather(x, tensor({0}), 0), "gather", "i64[1]", "axes");
  EXPECT_ERROR(gather(x, tensor({{0, 0}}), 0), "gather", "i64[1, 2]", "broadcast");
  EXPECT_ERROR(take(x, tensor({true}), 0), "take", "bool[1]");
  EXPECT_ERROR(take(x, tensor({0}), 2), "take", "axis 2");
  EXPECT_ERROR(take(ones({0}), tensor({0}), 0), "out of range");
  EXPECT_ERROR(scatter_add(x, tensor({{0}}), ones({2}), 0), "scatter_add", "f32[2]", "broadcast");
  EXPECT_ERROR(scatter_add(x, tensor({{0}}), tensor(1), 0), "scatter_add", "dtypes");
  EXPECT_ERROR(scatter_add(ones({0}), tensor({0}), tensor(1.0), 0), "scatter_add", "out of range");
}

TEST_CASE("an index out of range is an error, wherever it stands") {
  const Tensor x = ones({3, 2});
  for (const int64_t bad : {int64_t{3}, int64_t{-4}, int64_t{1} << 32, INT64_MIN}) {
    const std::string shown = std::to_string(bad);
    for (const int64_t size : {1, 300007}) {
      const Tensor indices = reshape(where(arange(size) == size - 1, bad, 0), {size, 1});
      EXPECT_ERROR(gather(x, indices, 0), "gather", shown, "out of range");
      EXPECT_ERROR(take(x, indices, 0), shown, "out of range");
      EXPECT_ERROR(scatter_add(x, indices, tensor(1.0), 0), "scatter_add", shown, "out of range");
    }
  }
  expect_equal(x, ones({3, 2}));
}

TEST_CASE("errors of matrix products") {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(matmul(ones({32, 784}), ones({512, 10})),
               "matmul: cannot multiply f32[32, 784] by f32[512, 10]: the inner sizes 784 and 512 differ");
  EXPECT_ERROR(matmul(x, ones({2})), "matmul", "3 and 2");
  EXPECT_ERROR(matmul(x, tensor(1.0)), "matmul", "0-d");
  EXPECT_ERROR(matmul(x, ones({3}, DType::f64)), "matmul", "f32[2, 3]", "f64[3]", "astype");
  EXPECT_ERROR(matmul(ones({2, 1, 1}), ones({3, 1, 1})), "matmul", "broadcast");
  EXPECT_ERROR(linear(x, ones({3, 2})), "linear", "f32[2, 3]", "f32[3, 2]");
  EXPECT_ERROR(linear(x, ones({3})), "linear", "weight", "f32[3]");
  EXPECT_ERROR(linear(x, x, ones({3})), "linear", "bias", "f32[3]", "[2]");
}

TEST_CASE("errors of convolution") {
  const Tensor x = ones({1, 4, 5, 5});
  const Tensor weight = ones({6, 4, 3, 3});
  EXPECT_ERROR(conv2d(ones({5, 5}), weight), "conv2d", "f32[5, 5]");
  EXPECT_ERROR(conv2d(x, weight[0]), "conv2d", "weight", "f32[4, 3, 3]");
  EXPECT_ERROR(conv2d(x, ones({6, 3, 3, 3})), "conv2d", "channels", "f32[6, 3, 3, 3]");
  EXPECT_ERROR(conv2d(x, weight, ones({4})), "conv2d", "bias", "f32[4]", "[6]");
  EXPECT_ERROR(conv2d(x, weight.astype(DType::f64)), "conv2d", "f64[6, 4, 3, 3]", "astype");
  EXPECT_ERROR(conv2d(x.astype(DType::u8), weight), "conv2d", "u8[1, 4, 5, 5]", "floating-point");
  EXPECT_ERROR(conv2d(x, ones({6, 4, 0, 3})), "conv2d", "kernel size");
  EXPECT_ERROR(conv2d(x, weight, {.stride = {1, 0}}), "conv2d", "stride", "[1, 0]");
  EXPECT_ERROR(conv2d(x, weight, {.padding = -1}), "conv2d", "padding", "-1");
  EXPECT_ERROR(conv2d(x, weight, {.padding = INT64_MAX}), "conv2d", "padding");
  EXPECT_ERROR(conv2d(x, weight, {.dilation = 0}), "conv2d", "dilation");
  EXPECT_ERROR(conv2d(x, weight, {.dilation = 3}), "conv2d", "[7, 7]", "does not fit");
  EXPECT_ERROR(conv2d(x, weight, {.groups = 0}), "conv2d", "0 groups");
  EXPECT_ERROR(conv2d(x, ones({6, 1, 3, 3}), {.groups = 4}), "conv2d", "6 output channels", "4 groups");
}

TEST_CASE("errors of pooling") {
  const Tensor x = ones({1, 4, 5, 5});
  EXPECT_ERROR(max_pool2d(ones({5, 5}), 2), "max_pool2d", "f32[5, 5]");
  EXPECT_ERROR(max_pool2d(x, 0), "max_pool2d", "kernel size");
  EXPECT_ERROR(max_pool2d(x, {2, 6}), "max_pool2d", "[2, 6]", "does not fit");
  EXPECT_ERROR(max_pool2d(x, 3, {.padding = 2}), "max_pool2d", "padding", "half");
  EXPECT_ERROR(avg_pool2d(x, 2, {.stride = 0}), "avg_pool2d", "stride");
  EXPECT_ERROR(avg_pool2d(ones({1, 0, 5}), 2, {.padding = 1}), "avg_pool2d", "f32[1, 0, 5]", "from 1 to 2^30");
  EXPECT_ERROR(avg_pool2d(x > 0, 2), "avg_pool2d", "bool[1, 4, 5, 5]", "floating-point");
}

TEST_CASE("errors of norms and softmax") {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(batch_norm(x[0]), "batch_norm", "f32[3]");
  EXPECT_ERROR(batch_norm(x, {.weight = ones({2})}), "batch_norm", "weight", "f32[2]", "[3]");
  EXPECT_ERROR(batch_norm(x, {.bias = ones({3}, DType::f64)}), "batch_norm", "f64[3]", "astype");
  EXPECT_ERROR(batch_norm(x, x[0], x), "batch_norm", "variance", "[3]");
  EXPECT_ERROR(batch_norm(x, {.eps = -1}), "batch_norm", "eps", "-1");
  EXPECT_ERROR(layer_norm(x, {2}), "layer_norm", "[2]", "f32[2, 3]");
  EXPECT_ERROR(layer_norm(x, {1, 2, 3}), "layer_norm", "[1, 2, 3]");
  EXPECT_ERROR(layer_norm(x, {3}, {.bias = x}), "layer_norm", "bias", "[3]");
  EXPECT_ERROR(layer_norm(arange(3), {3}), "layer_norm", "i64[3]", "floating-point");
  EXPECT_ERROR(softmax(x, 2), "softmax", "axis 2");
  EXPECT_ERROR(log_softmax(x, -3), "log_softmax", "axis -3");
}

TEST_CASE("errors of losses") {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(nn::cross_entropy(x, tensor({0, 3})), "3", "out of range");
  EXPECT_ERROR(nn::cross_entropy(x, tensor({0, -1})), "-1", "out of range");
  EXPECT_ERROR(nn::cross_entropy(x, tensor({0})), "cross_entropy", "f32[2, 3]", "i64[1]");
  EXPECT_ERROR(nn::cross_entropy(x, tensor({0.0, 1.0})), "cross_entropy", "f32[2]");
  EXPECT_ERROR(nn::cross_entropy(tensor(1.0), tensor(0)), "cross_entropy", "f32[]");
  EXPECT_ERROR(nn::mse_loss(x, ones({2, 1})), "mse_loss", "f32[2, 1]");
}

TEST_CASE("errors of creation") {
  EXPECT_ERROR(tensor({{1, 2}, {3}}), "tensor", "ragged");
  EXPECT_ERROR(tensor({1, 256}, DType::u8), "tensor", "256", "u8");
  EXPECT_ERROR(full({2}, NAN, DType::i32), "full", "nan", "i32");
  EXPECT_ERROR(zeros({2, -3}), "zeros", "[2, -3]", "negative");
  EXPECT_ERROR(from_vector(std::vector<float>(5), {2, 3}), "from_vector", "5 values", "[2, 3]");
  EXPECT_ERROR(from_buffer(nullptr, 1, DType::f32, {1}), "from_buffer", "null");
  EXPECT_ERROR(arange(0, 5, 0), "arange", "step");
  EXPECT_ERROR(arange(INFINITY), "arange", "inf");
  EXPECT_ERROR(arange(300, DType::u8), "arange", "299", "u8");
}

TEST_CASE("errors of random draws leave the stream where it was") {
  random::seed(1);
  EXPECT_ERROR(random::uniform({2}, DType::i32), "random::uniform", "i32");
  EXPECT_ERROR(random::uniform({2}, 1, 0), "random::uniform", "1 to 0");
  EXPECT_ERROR(random::uniform({2}, 0, 1e5, DType::f16), "random::uniform", "does not fit f16");
  EXPECT_ERROR(random::uniform({2}, -1e5, 0, DType::f16), "random::uniform", "does not fit f16");
  EXPECT_ERROR(random::uniform({2}, -3e38, 3e38), "random::uniform", "does not fit f32");
  EXPECT_ERROR(random::uniform({huge, huge}), "f32[");
  EXPECT_ERROR(random::normal({-1}), "random::normal", "negative");
  EXPECT_ERROR(random::normal({2}, 0, -1), "random::normal", "deviation");
  EXPECT_ERROR(random::integers({2}, 3, 3), "random::integers", "3 to 3");
  EXPECT_ERROR(random::integers({2}, INT64_MIN, INT64_MAX), "random::integers", "2^40");
  EXPECT_ERROR(random::integers({2}, 0, 257, DType::u8), "random::integers", "u8");
  EXPECT_ERROR(random::integers({2}, 0, 3, DType::boolean), "random::integers", "does not fit bool");
  EXPECT_ERROR(random::bernoulli({2}, NAN), "random::bernoulli", "probability");
  EXPECT_ERROR(random::permutation(-1), "random::permutation", "negative");
  EXPECT_ERROR(dropout(ones({2}), 1.5), "dropout", "1.5");
  EXPECT_ERROR(dropout(arange(2), 0.5), "dropout", "i64[2]");
  expect_equal(random::state(), tensor({1, 0}));
}

TEST_CASE("a shape that is too large is an error, and the engine goes on working") {
  EXPECT_ERROR(zeros({2, 4, huge, huge}, DType::f64), "zeros", "f64[2, 4, 536870912, 536870912]", "too large");
  EXPECT_ERROR(broadcast_to(tensor(1.0), {huge, huge, huge}), "broadcast_to", "too large");
  const Tensor column = broadcast_to(tensor(1.0), {huge, 1});
  const Tensor vast = broadcast_to(column, {huge, huge});
  EXPECT_ERROR(vast + expand_dims(column, 2), "add", "too large");
  EXPECT_ERROR(concat({vast, vast, vast, vast, vast, vast, vast, vast}), "concat", "too large");
  CHECK_THROWS_AS(ones({huge, huge}), OutOfMemory);
  CHECK_THROWS_AS(arange(huge * huge), OutOfMemory);
  CHECK_THROWS_AS(exp(vast), OutOfMemory);
  CHECK_THROWS_AS(vast.to_vector<float>(), OutOfMemory);
  CHECK_THROWS_AS(matmul(column, transpose(column)), OutOfMemory);
  for (const DType dtype : {DType::f32, DType::f64}) {
    CHECK_THROWS_AS(conv2d(ones({1, 1, 1}, dtype), ones({1, 1, 1, 1}, dtype), {.padding = huge / 2}), OutOfMemory);
  }
  expect_equal(sum(ones({1000})), tensor(1000.0));
}

}  // namespace
}  // namespace reel::testing
