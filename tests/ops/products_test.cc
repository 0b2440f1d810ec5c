// The kernels of matrix products that only some dtypes and sizes reach, against products that are summed term by term.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "reel/reel.h"
#include "tests/ops/instruction_sets.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

Tensor by_terms(const Tensor& a, const Tensor& b) {
  return sum(expand_dims(a.astype(DType::f64), -1) * expand_dims(b.astype(DType::f64), -3), -2);
}

// The terms are about 1, and the result is rounded once to its dtype.
void expect_product(const Tensor& found, const Tensor& exact, int64_t depth) {
  const double of_sums = (found.dtype() == DType::f64 ? 1e-15 : 1e-6) * static_cast<double>(depth);
  expect_close(found.astype(DType::f64), exact, Tolerance{finfo(found.dtype()).eps * 0.51, of_sums});
}

Tensor matrices(Shape shape, DType dtype, bool by_columns) {
  if (by_columns) std::swap(shape[-2], shape[-1]);
  const Tensor values = random::normal(shape, dtype);
  return by_columns ? matrix_transpose(values) : values;
}

TEST_CASE("products are right in every dtype and layout, from one row to many") {
  random::seed(1);
  const DType dtype = GENERATE(DType::f64, DType::f32, DType::bf16, DType::f16);
  const Shape sizes = GENERATE(Shape{1, 333, 70}, Shape{3, 131, 67}, Shape{11, 3100, 5}, Shape{70, 200, 2},
                               Shape{2, 70, 333}, Shape{13, 801, 150}, Shape{50, 64, 66});
  for (const int layouts : {0, 1, 2, 3}) {
    const Tensor a = matrices({sizes[0], sizes[1]}, dtype, layouts / 2 == 1);
    const Tensor b = matrices({sizes[1], sizes[2]}, dtype, layouts % 2 == 1), exact = by_terms(a, b);
    CAPTURE(format_as(a.spec()), format_as(b.spec()), layouts);
    for_each_instruction_set([&] { expect_product(matmul(a, b), exact, sizes[1]); });
  }
}

TEST_CASE("a large batch of small products is right") {
  random::seed(2);
  const DType dtype = GENERATE(DType::f64, DType::f32);
  const Shape sizes = GENERATE(Shape{4, 4, 4}, Shape{3, 3, 1}, Shape{2, 2, 2}, Shape{1, 16, 13}, Shape{7, 5, 9});
  for (const int64_t left_count : {1, 41}) {
    const Tensor a = matrices({left_count, sizes[0], sizes[1]}, dtype, left_count > 1);
    const Tensor b = matrices({41, sizes[1], sizes[2]}, dtype, left_count == 1);
    for_each_instruction_set([&] { expect_product(matmul(a, b), by_terms(a, b), sizes[1]); });
  }
}

// These sizes reach the processor's own instructions for bf16, if it has any.
TEST_CASE("a convolution in bf16 and its gradients are those in f64, rounded", "[cpu]") {
  random::seed(5);
  const Conv2dOptions options{.stride = GENERATE(1, 2), .padding = 1};
  const auto results = [&](const std::vector<Tensor>& in) {
    GradientTape tape;
    tape.watch(in);
    const Tensor y = conv2d(in[0], in[1], in[2], options);
    std::vector<Tensor> all = tape.gradient(sum(y * (arange(y.shape()[3]) % 3 - 1)), in);
    all.push_back(y);
    return all;
  };
  std::vector<Tensor> narrow, wide;
  for (const Shape& shape : {Shape{3, 16, 9, 10}, Shape{32, 16, 3, 3}, Shape{32}}) {
    wide.push_back(narrow.emplace_back(random::normal(shape, DType::bf16)).astype(DType::f64));
  }
  const std::vector<Tensor> found = results(narrow), exact = results(wide);
  for (size_t i = 0; i < found.size(); ++i) expect_product(found[i], exact[i], 300);
}

TEST_CASE("a quantized matrix is within half a step of the original") {
  random::seed(3);
  const QuantizeOptions options{GENERATE(8, 4), GENERATE(16, 64)};
  const Tensor weight = random::normal({700, 200}) * exp(random::normal({700, 1}) * 5);
  const QuantizedMatrix stored = quantize(weight, options);
  const int64_t groups = (200 + options.group_size - 1) / options.group_size;
  CHECK(stored.codes.spec().bytes() * 8 == static_cast<size_t>(700 * groups * options.group_size * options.bits));

  // Rounding the range to bf16 moves its ends by up to 2^-8 of their size.
  const Tensor span = max(weight, 1, true) - min(weight, 1, true), steps = span / ((1 << options.bits) - 1);
  CHECK(all(abs(dequantize(stored) - weight) <= steps / 2 + span / 256).item<bool>());
  CHECK(mean(abs(dequantize(stored) - weight) / steps).item<double>() < 0.25);
}

TEST_CASE("quantizing keeps a constant group, and turns one that is not finite into NaN") {
  const Tensor weight = repeat(tensor({{0.0, 3.0, 1.0}, {-3e38, 1.0, 3e38}}), 16, 1);
  expect_close(dequantize(quantize(weight, {.group_size = 16})), weight, Tolerance{0x1p-8, 0});
  for (const double bad : {NAN, INFINITY, -INFINITY}) {
    const Tensor restored = dequantize(quantize(at(weight, {0, 17}).set(bad), {.group_size = 16}));
    expect_equal(isnan(restored), at(zeros({2, 48}, DType::boolean), {0, Slice(16, 32)}).set(true));
  }
}

TEST_CASE("a product with a quantized matrix is that with its values, and so is its gradient") {
  random::seed(4);
  const QuantizeOptions options{GENERATE(8, 4), GENERATE(16, 64, 256)};
  const Shape sizes =
      GENERATE(Shape{1, 576, 45}, Shape{4, 100, 130}, Shape{9, 1030, 7}, Shape{20, 900, 140}, Shape{1, 30000, 2});
  const QuantizedMatrix weight = quantize(random::normal({sizes[2], sizes[1]}), options);
  const Tensor values = dequantize(weight), x = random::normal({sizes[0], sizes[1]}),
               g = random::normal({sizes[0], sizes[2]});
  const Tensor exact = by_terms(x, transpose(values)), exact_gradient = by_terms(g, values);
  CAPTURE(options.bits, options.group_size, format_as(x.spec()));
  for_each_instruction_set([&] {
    GradientTape tape;
    tape.watch(x);
    const Tensor y = linear(x, weight);
    expect_product(y, exact, sizes[1]);
    expect_product(tape.gradient(sum(y * g), x), exact_gradient, sizes[2]);
  });
}

TEST_CASE("quantization refuses what it cannot store or multiply") {
  const Tensor weight = ones({3, 20});
  expect_error([&] { quantize(weight, {.bits = 5}); }, {"8 or 4 bits"});
  expect_error([&] { quantize(weight, {.group_size = 24}); }, {"power of 2"});
  expect_error([&] { quantize(ones({3})); }, {"matrix"});
  const QuantizedMatrix stored = quantize(weight);
  expect_error([&] { linear(ones({2, 21}), stored); }, {"size 20"});
  expect_error([&] { dequantize({stored.codes, stored.ranges, 8, 65}); }, {"65 columns"});
  expect_error([&] { dequantize({stored.codes, stored.ranges[Slice(0, 2)], 8, 20}); }, {"bf16[2, 1, 2]"});
}

}  // namespace
}  // namespace reel::testing
