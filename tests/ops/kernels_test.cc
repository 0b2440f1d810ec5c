// The CPU's own products, convolutions, norms and reductions, at the sizes and layouts where they change their method.
// In f64 these ops take other kernels, which the op table checks against PyTorch.
#include <array>
#include <catch2/catch_test_macros.hpp>
#include <cfloat>
#include <cmath>
#include <functional>
#include <random>
#include <vector>

#include "reel/reel.h"
#include "tests/ops/instruction_sets.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

using Inputs = std::vector<Tensor>;
using Function = std::function<Tensor(const Inputs&)>;

// The value, and the gradients of its product with `seed`.
Inputs with_gradients(const Function& function, const Inputs& inputs, const Tensor& seed) {
  GradientTape tape;
  tape.watch(inputs);
  const Tensor y = function(inputs);
  Inputs results = tape.gradient(y, inputs, seed.astype(y.dtype()));
  results.push_back(y);
  return results;
}

Inputs in_f64(Inputs tensors) {
  for (Tensor& x : tensors) x = x.astype(DType::f64);
  return tensors;
}

// Eagerly on one thread, and traced on three, with each instruction set.
void expect_as_in_f64(const Function& function, const Inputs& inputs, Tensor seed = {}, double tolerance = 1e-3) {
  if (!seed.defined()) seed = random::normal(function(inputs).shape());
  const Inputs expected = with_gradients(function, in_f64(inputs), seed);
  const auto evaluate = [&](const Inputs& x) { return with_gradients(function, x, seed); };
  const int threads = thread_count();
  for_each_instruction_set([&] {
    for (const int count : {1, 3}) {
      set_thread_count(count);
      const Inputs actual = in_f64(count == 1 ? evaluate(inputs) : trace(evaluate)(inputs));
      for (size_t i = 0; i < expected.size(); ++i) {
        CAPTURE(count, i);
        expect_close(actual[i], expected[i], Tolerance{1e-5, tolerance});
      }
    }
  });
  set_thread_count(threads);
}

Tensor by_columns(const Tensor& x) { return matrix_transpose(contiguous(matrix_transpose(x))); }
Tensor channels_last(const Tensor& x) { return moveaxis(contiguous(moveaxis(x, 1, -1)), -1, 1); }

Tensor with_one(const Tensor& x, const Shape& place, double value) {
  int64_t position = 0;
  for (int64_t axis = 0; axis < x.ndim(); ++axis) position = position * x.shape()[axis] + place[axis];
  return where(reshape(arange(x.size()), x.shape()) == position, value, x);
}

int64_t count_of(const Tensor& flags) { return sum(flags).item<int64_t>(); }

}  // namespace

TEST_CASE("deep products are right in every shape and layout, with either addend", "[cpu]") {
  const Shape sizes[] = {{1, 1, 5000},  {1, 4200, 523}, {3, 601, 203},  {7, 601, 203}, {53, 577, 200},
                         {300, 3, 400}, {300, 1, 400},  {270, 70, 801}, {13, 17, 9001}};
  for (const Shape& size : sizes) {
    for (int layout = 0; layout < 4; ++layout) {
      CAPTURE(size[0], size[1], size[2], layout);
      const Tensor a = random::normal({size[0], size[2]}), b = random::normal({size[2], size[1]});
      const Tensor addend = random::normal(layout % 3 == 0 ? Shape{size[1]} : Shape{size[0], size[1]});
      expect_as_in_f64([](const Inputs& x) { return matmul(x[0], x[1]) + x[2]; },
                       {layout & 1 ? by_columns(a) : a, layout & 2 ? by_columns(b) : b, addend});
    }
  }
  const auto product = [](const Inputs& x) { return matmul(x[0], x[1]); };
  expect_as_in_f64(product, {random::normal({2, 1, 20, 300}), random::normal({2, 300, 70})});
  expect_as_in_f64(product, {by_columns(random::normal({5, 40, 300})), random::normal({5, 300, 2})});
  expect_as_in_f64(product, {flip(random::normal({20, 300}), 0), broadcast_to(random::normal({70}), {300, 70})});
}

TEST_CASE("convolutions of many channels are right for any window", "[cpu]") {
  std::mt19937 generator(1);  // NOLINT(bugprone-random-generator-seed): the same cases every time.
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(generator() % most); };
  for (int i = 0; i < 30; ++i) {
    const int64_t groups = i % 3 == 0 ? 2 : 1, in = (i % 5 == 0 ? 256 : 32) + up_to(i % 10 == 0 ? 600 : 9);
    const Size2d kernel = i % 10 == 0 ? Size2d(1) : Size2d(up_to(4), up_to(4));
    const Conv2dOptions options{.stride = i % 2 == 0 ? Size2d(1) : Size2d(up_to(3), up_to(3)),
                                .padding = {up_to(5) - 1, up_to(3) - 1},
                                .dilation = {up_to(2), up_to(2)},
                                .groups = groups};
    const Tensor x =
        random::normal({up_to(3), groups * in, 2 * kernel.height + up_to(4) - 2, 2 * kernel.width + up_to(4) - 2});
    const Tensor weight = random::normal({groups * up_to(i % 10 == 0 ? 400 : 90), in, kernel.height, kernel.width});
    CAPTURE(i, x.shape(), weight.shape());
    expect_as_in_f64(
        [&](const Inputs& v) { return conv2d(v[0], v[1], v[2], options) + v[3]; },
        {x, weight, random::normal({weight.shape()[0]}), random::normal(conv2d(x, weight, options).shape())});
  }
}

TEST_CASE("convolutions with a group for each channel are right for any window", "[cpu]") {
  for (const Size2d kernel : {Size2d(3), Size2d(7, 4), Size2d(1, 5), Size2d(6)}) {
    for (const auto& [stride, padding, dilation] : {std::array{1, 1, 1}, {2, 4, 1}, {3, 0, 2}}) {
      CAPTURE(kernel.height, stride, padding, dilation);
      const Conv2dOptions options{stride, padding, dilation, 21};
      expect_as_in_f64([&](const Inputs& v) { return conv2d(v[0], v[1], options); },
                       {random::normal({5, 21, 23, 12}), random::normal({21, 1, kernel.height, kernel.width})});
    }
  }
}

TEST_CASE("a 3x3 convolution of many channels keeps infinities, and overflows only if its result does", "[cpu]") {
  const auto convolve = [](const Inputs& x) { return conv2d(x[0], x[1], x[2], {.padding = 1}); };
  const Tensor images = ones({12, 32, 8, 8}), weight = ones({32, 32, 3, 3}), bias = ones({32});
  const Tensor spoilt = with_one(images, {1, 2, 3, 4}, INFINITY);
  const Tensor y = convolve({spoilt, weight, bias});
  CHECK(count_of(y == INFINITY) == 9L * 32);
  CHECK(count_of(isnan(y)) == 0);

  expect_as_in_f64(convolve, {spoilt, weight, bias}, images);
  expect_as_in_f64(convolve, {images, weight, bias}, spoilt);
  expect_as_in_f64(convolve, {images, with_one(weight, {5, 6, 1, 1}, -INFINITY), bias}, images);
  const Tensor large = with_one(with_one(images * 0, {0, 0, 2, 2}, FLT_MAX), {0, 0, 2, 3}, FLT_MAX);
  expect_as_in_f64(convolve, {large, weight / 1024, bias}, images / 1024);
  expect_as_in_f64([](const Inputs& x) { return conv2d(x[0], x[1], {.padding = 1}); }, {images / 1024, weight / 1024},
                   large);
}

TEST_CASE("norms are right in every layout, also for a large mean and for squares that overflow", "[cpu]") {
  for (const Shape& shape : {Shape{9, 37, 11, 7}, {301, 93}, {3, 1, 9001}, {70, 3, 3}}) {
    for (const auto& [scale, shift] : {std::pair{1.0, 0.0}, {1, 1e6}, {1e25, 0}}) {
      CAPTURE(shape, scale, shift);
      const Tensor x = random::normal(shape) * scale + shift;
      for (const Tensor& input : {x, channels_last(x)}) {
        expect_as_in_f64([](const Inputs& v) { return batch_norm(v[0], {v[1], v[2]}).output; },
                         {input, random::normal({shape[1]}), random::normal({shape[1]})}, {}, 1e-4);
      }
      expect_as_in_f64([](const Inputs& v) { return layer_norm(v[0], v[1].shape(), {v[1], v[2]}); },
                       {x, random::normal({shape[-1]}), random::normal({shape[-1]})}, {}, 1e-4);
    }
  }
}

TEST_CASE("reductions of a broadcast tensor give what they do for a copy") {
  for (const DType dtype : {DType::f32, DType::f16, DType::i32}) {
    const Tensor distinct =
        (random::integers({6, 1, 10, 1}, 0, 2) * 2 - 1).astype(dtype)[{Slice(), Slice(), Slice({}, {}, 2)}];
    const Tensor x = broadcast_to(distinct, {3, 6, 7, 5, 9}), copy = contiguous(x);
    for (const Axes& axes : {Axes{}, Axes{0}, Axes{1}, Axes{1, 2, 4}, Axes{2, 3}}) {
      for (const auto reduce : {sum, prod, max, min, argmax, argmin}) {
        expect_equal(reduce(x, axes, false), reduce(copy, axes, false));
        expect_equal(trace([&](const Tensor& v) { return reduce(broadcast_to(v, x.shape()), axes, true); })(distinct),
                     reduce(copy, axes, true));
      }
    }
  }
}

TEST_CASE("reductions of a broadcast tensor take neither the memory nor the time of a copy", "[cpu]") {
  constexpr int64_t count = (int64_t{1} << 44) + 1;
  const Tensor x = broadcast_to(tensor({{2.0}, {-1.0}}, DType::f64), {2, count});
  expect_equal(sum(x), tensor(count, DType::f64));
  expect_equal(mean(x, 1), tensor({2.0, -1.0}, DType::f64));
  expect_equal(prod(x, 1), tensor({INFINITY, -1.0}, DType::f64));
  expect_equal(max(x), tensor(2.0, DType::f64));
  expect_equal(argmin(x), tensor(count));
  expect_equal(sum(broadcast_to(tensor(3, DType::u8), {count})), tensor(3 * count));
  expect_equal(max(broadcast_to(tensor(3, DType::f16), {count})), tensor(3, DType::f16));
  const Tensor flags = broadcast_to(tensor(1) > 0, {count});
  CHECK((all(flags).item<bool>() && any(flags).item<bool>()));
}

}  // namespace reel::testing
