// The edge cases of values and gradients: kinks, ties, empty tensors, and inputs that defeat the plain formula.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <functional>
#include <limits>

#include "reel/reel.h"
#include "tests/ops/dtypes.h"
#include "tests/ops/instruction_sets.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

using Function = std::function<Tensor(const Tensor&)>;

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

// The gradient of the sum of `f`.
Tensor gradient_at(const Function& f, const Tensor& x) {
  GradientTape tape;
  tape.watch(x);
  return tape.gradient(f(x), x);
}

void expect_gradient(const Function& f, const Literal& x, const Literal& expected,
                     std::source_location caller = std::source_location::current()) {
  for (const DType dtype : floating_dtypes) {
    expect_close(gradient_at(f, tensor(x, dtype)), tensor(expected, dtype), {}, caller);
  }
}

// Leaves NaN in the cached buffers that results of about `size` elements will get.
void dirty_allocator(int64_t size, DType dtype) {
  const std::vector<Tensor> dirt = {full({size}, nan, dtype), full({size}, nan, dtype), full({size}, nan, dtype)};
}

TEST_CASE("powers of 0 have finite derivatives") {
  const Function polynomial = [](const Tensor& x) { return sum(pow(x, tensor({0.0, 1.0, 2.0}, x.dtype()))); };
  const Function of_numbers = [](const Tensor& x) { return pow(x, 0) + pow(x, 1) + pow(x, 2); };
  for (const Function& f : {polynomial, of_numbers}) {
    expect_equal(f(tensor(0.0)), tensor(1.0));
    expect_gradient(f, 0.0, 1.0);
    expect_gradient([&](const Tensor& x) { return gradient_at(f, x); }, 0.0, 2.0);
  }
  expect_gradient([](const Tensor& y) { return pow(0, y); }, {0.0, 0.5, 2.0}, {0, 0, 0});
  expect_gradient([](const Tensor& x) { return pow(x, 3); }, {-2.0, 0.0}, {12, 0});
}

TEST_CASE("at a kink the derivative follows the convention") {
  expect_gradient([](const Tensor& x) { return relu(x); }, {-1.0, -0.0, 0.0, 1.0}, {0, 0, 0, 1});
  expect_gradient([](const Tensor& x) { return abs(x); }, {-1.0, -0.0, 0.0, 1.0}, {-1, 0, 0, 1});
  expect_gradient([](const Tensor& x) { return leaky_relu(x, 0.25); }, {-1, 0, 1}, {0.25, 0.25, 1.0});
  expect_gradient([](const Tensor& x) { return clip(x, -1, 1); }, {-2, -1, 0, 1, 2}, {0, 1, 1, 1, 0});
}

TEST_CASE("ties share the gradient evenly") {
  expect_gradient([](const Tensor& x) { return maximum(x, 1); }, {0, 1, 2}, {0.0, 0.5, 1.0});
  expect_gradient([](const Tensor& x) { return minimum(1, x); }, {0, 1, 2}, {1.0, 0.5, 0.0});
  expect_gradient([](const Tensor& x) { return max(x); }, {3, 1, 3, 3, 3}, {0.25, 0.0, 0.25, 0.25, 0.25});
  expect_gradient([](const Tensor& x) { return min(x, 0); }, {{1, 2}, {1, 3}}, {{0.5, 1.0}, {0.5, 0.0}});
  expect_gradient([](const Tensor& x) { return max(x); }, {-inf, -inf}, {0.5, 0.5});
}

TEST_CASE("argmax and argmin find the first extreme, or the first NaN") {
  for (const int64_t size : {8, 67, 300007}) {
    const Tensor places = arange(size);
    for (const int64_t first : {int64_t{0}, size / 2 + 1, size - 2}) {
      CAPTURE(size, first);
      const Tensor marked = logical_or(places == first, places == size - 1);
      for (const DType dtype : all_dtypes) {
        expect_equal(argmax(marked.astype(dtype)), tensor(first));
        expect_equal(argmin(logical_not(marked).astype(dtype)), tensor(first));
      }
      const Tensor spoiled = where(marked, nan, where(places % 2 == 0, inf, -inf));
      expect_equal(argmax(spoiled), tensor(first));
      expect_equal(argmin(spoiled), tensor(first));
      expect_equal(argmax(stack({spoiled, spoiled}, 1), 0), tensor({first, first}));
    }
    expect_equal(argmax(full({size}, -inf)), tensor(0));
    expect_equal(argmin(full({size}, inf)), tensor(0));
  }
}

TEST_CASE("max pooling sends the gradient to the first maximum of each window") {
  const Function pool = [](const Tensor& x) { return max_pool2d(x, 2); };
  expect_gradient(pool, {{{1, 2, 5, 5}, {2, 2, 5, 5}}}, {{{0, 1, 1, 0}, {0, 0, 0, 0}}});
  expect_gradient(pool, {{{1.0, nan}, {2.0, 0.0}}}, {{{0, 1}, {0, 0}}});
  const Function overlapping = [](const Tensor& x) { return max_pool2d(x, {1, 3}, {.stride = 1, .padding = {0, 1}}); };
  expect_gradient(overlapping, {{{7, 7, 7}}}, {{{2, 1, 0}}});
  expect_gradient(overlapping, {{{-inf, -inf, -inf}}}, {{{2, 1, 0}}});
}

TEST_CASE("max pooling keeps -inf and the lowest finite value apart") {
  for (const double value : {-inf, double{std::numeric_limits<float>::lowest()}}) {
    for (const DType dtype : {DType::f32, DType::f64}) {
      for (const int64_t channels : {1, 35}) {
        const Tensor x = full({2, channels, 4, 4}, value, dtype);
        expect_equal(max_pool2d(x, 2), full({2, channels, 2, 2}, value, dtype));
        expect_equal(max_pool2d(x, 3, {.padding = 1}), full({2, channels, 2, 2}, value, dtype));
      }
    }
  }
}

TEST_CASE("extremes keep a NaN on either side, with every instruction set") {
  for_each_instruction_set([] {
    for (const DType dtype : floating_dtypes) {
      const Tensor ones = full({70, 70}, 1, dtype), x = where(eye(70) == 1, nan, ones);
      for (const Tensor& pairs : {maximum(x, ones), maximum(ones, x), minimum(x, ones), minimum(ones, x)}) {
        expect_equal(pairs, x);
      }
      for (const Tensor& lines : {max(x, 0), max(x, 1), min(x, 0), min(x, 1)}) {
        expect_equal(lines, full({70}, nan, dtype));
      }
    }
  });
}

TEST_CASE("one NaN anywhere in a large tensor reaches the result") {
  const Shape shape = {3, 35, 32, 30};
  const Tensor places = reshape(arange(int64_t{3} * 35 * 32 * 30), shape);
  const auto count_nans = [](const Tensor& x) { return sum(isnan(x)).item<int64_t>(); };
  for (const DType dtype : floating_dtypes) {
    for (const int64_t place : {int64_t{0}, int64_t{50021}, places.size() - 1}) {
      CAPTURE(dtype, place);
      const Tensor x = where(places == place, nan, sin(places)).astype(dtype);
      CHECK(count_nans(relu(x)) == 1);
      CHECK(count_nans(clip(x, 0, 1)) == 1);
      CHECK(count_nans(maximum(0, x)) == 1);
      CHECK(count_nans(max(x)) == 1);
      CHECK(count_nans(min(x, 1)) == 1);
      CHECK(count_nans(max_pool2d(x, 2)) == 1);
      CHECK(count_nans(avg_pool2d(x, 2)) == 1);
      CHECK(count_nans(softmax(x, 1)) == 35);
      CHECK(count_nans(log_softmax(x)) == 30);
      CHECK(count_nans(layer_norm(x, {30})) == 30);
      CHECK(count_nans(batch_norm(x).output) == x.size() / 35);
    }
  }
}

TEST_CASE("softmax neither overflows nor hides a row without a maximum") {
  for (const DType dtype : floating_dtypes) {
    const Tensor x = tensor({{30000.0, 30000.0}, {-30000.0, -30000.0}, {-inf, 1.0}, {-inf, -inf}, {inf, 1.0}}, dtype);
    const Tensor expected = tensor({{0.5, 0.5}, {0.5, 0.5}, {0.0, 1.0}, {nan, nan}, {nan, nan}}, DType::f64);
    expect_close(softmax(x), expected.astype(dtype));
    expect_close(log_softmax(x), log(expected).astype(dtype));
    expect_close(softmax(transpose(x), 0), transpose(expected).astype(dtype));
    expect_close(nn::cross_entropy(tensor({{-512.0, 512.0}}, dtype), tensor({0})), tensor(1024.0, dtype));
  }
  expect_gradient([](const Tensor& x) { return nn::cross_entropy(x, tensor(1)); }, {-inf, 1.0, 1.0}, {0.0, -0.5, 0.5});
}

TEST_CASE("activations have finite derivatives far from 0") {
  const Literal far = {-10000, 10000};
  expect_gradient([](const Tensor& x) { return sigmoid(x); }, far, {0, 0});
  expect_gradient([](const Tensor& x) { return tanh(x); }, far, {0, 0});
  expect_gradient([](const Tensor& x) { return softplus(x); }, far, {0, 1});
  expect_gradient([](const Tensor& x) { return silu(x); }, far, {0, 1});
  expect_gradient([](const Tensor& x) { return mish(x); }, far, {0, 1});
  expect_gradient([](const Tensor& x) { return elu(x); }, far, {0, 1});
  expect_gradient([](const Tensor& x) { return gelu(x); }, far, {0, 1});
  expect_gradient([](const Tensor& x) { return gelu_tanh(x); }, far, {0, 1});
}

TEST_CASE("mish has the first four derivatives that mpmath gives, near 0 and far from it") {
  const Tensor expected = tensor({{0.0, 0.05921675587739495, 0.6, 1.0211069109294437, 1.0, 1.0},
                                  {0.0, 0.349705673670645, 0.64, -0.03026649663932699, 0.0, 0.0},
                                  {0.0, 0.4464629513331157, -0.096, 0.0363167031373127, 0.0, 0.0},
                                  {0.0, 0.12020815929972745, -1.1008, -0.024958302912029526, 0.0, 0.0}},
                                 DType::f64);
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Tensor x = tensor({-1e30, -1.0, 0.0, 3.0, 50.0, 1e30}, dtype);
    Function derivative = [](const Tensor& at) { return mish(at); };
    for (int64_t order = 1; order <= 4; ++order) {
      derivative = [lower = derivative](const Tensor& at) { return gradient_at(lower, at); };
      expect_close(derivative(x), expected[order - 1].astype(dtype));
    }
  }
}

TEST_CASE("where leaks the NaN derivative of the other branch, unless that branch's input is guarded") {
  expect_gradient([](const Tensor& x) { return where(x > 0, sqrt(x), 0); }, {-1, 4}, {nan, 0.25});
  expect_gradient([](const Tensor& x) { return where(x > 0, sqrt(where(x > 0, x, 1)), 0); }, {-1, 4}, {0.0, 0.25});
}

TEST_CASE("the variance has the divisor n, less the correction") {
  const Tensor x = tensor({1.0, 2.0, 3.0, 6.0});
  expect_close(var(x), tensor(3.5));
  expect_close(var(x, {}, false, 2), tensor(7.0));
  expect_equal(var(tensor({1.0}), {}, false, 1), tensor(nan));
  expect_equal(var(tensor({2.0, 2.0, 2.0})), tensor(0.0));
  expect_gradient([](const Tensor& y) { return var(y); }, {2, 2, 2}, {0, 0, 0});
}

TEST_CASE("an operand broadcast along an empty axis gets a gradient of zeros") {
  const Function f = [](const Tensor& b) { return sum(zeros({4, 0}) + b); };
  expect_equal(f(ones({4, 1})), tensor(0.0));
  expect_equal(gradient_at(f, ones({4, 1})), zeros({4, 1}));
}

TEST_CASE("reducing nothing gives the identity") {
  expect_equal(sum(zeros({0, 2}, DType::i8), 0), tensor({0, 0}));
  expect_equal(mean(zeros({0})), tensor(nan));
  expect_equal(all(zeros({0})), tensor(true));
  expect_equal(any(zeros({0})), tensor(false));
  expect_equal(sum(tensor({1, 2}), std::vector<int64_t>{}), tensor({1, 2}));
}

TEST_CASE("a sum of no products is 0, whatever its buffer held before") {
  for (const DType dtype : floating_dtypes) {
    for (const int64_t rows : {2, 200}) {
      CAPTURE(dtype, rows);
      const Tensor none = zeros({rows, 3}, dtype);
      dirty_allocator(rows * 3, dtype);
      expect_equal(matmul(ones({rows, 0}, dtype), ones({0, 3}, dtype)), none);
      dirty_allocator(rows * 3, dtype);
      expect_equal(linear(ones({rows, 0}, dtype), ones({3, 0}, dtype), ones({3}, dtype)), none + 1);
      dirty_allocator(rows * 3, dtype);
      expect_equal(sum(ones({rows, 0, 3}, dtype), 1), none);
      dirty_allocator(rows * 3, dtype);
      expect_equal(conv2d(ones({rows, 0, 2, 2}, dtype), ones({3, 0, 2, 2}, dtype)), reshape(none, {rows, 3, 1, 1}));
    }
  }
}

TEST_CASE("pixels that no window reads get a gradient of 0, whatever its buffer held before") {
  for (const DType dtype : floating_dtypes) {
    CAPTURE(dtype);
    const Tensor x = ones({2, 17, 5, 5}, dtype);
    const Tensor line = tensor({1, 0, 0, 1, 0}, dtype);
    const Tensor expected = x * line * reshape(line, {5, 1});
    const Function functions[] = {
        [](const Tensor& y) { return conv2d(y, ones({1, 17, 1, 1}, y.dtype()), {.stride = 3}); },
        [](const Tensor& y) { return max_pool2d(y, 1, {.stride = 3}); },
        [](const Tensor& y) { return avg_pool2d(y, 1, {.stride = 3}); },
    };
    for (const Function& f : functions) {
      dirty_allocator(x.size(), dtype);
      expect_equal(gradient_at(f, x), expected);
    }
  }
}

TEST_CASE("f16 and bf16 accumulate in f32") {
  constexpr int64_t count = 8192;  // In either dtype, adding 1 stops making a difference well before this.
  for (const DType dtype : {DType::f16, DType::bf16}) {
    CAPTURE(dtype);
    const Tensor x = ones({count, 2}, dtype);
    const Tensor image = ones({1, 1, 128, 64}, dtype);
    expect_equal(sum(x, 0), full({2}, count, dtype));
    expect_equal(mean(x * 1024), tensor(1024, dtype));
    expect_equal(matmul(transpose(x), x), full({2, 2}, count, dtype));
    expect_equal(conv2d(image, image), full({1, 1, 1, 1}, count, dtype));
    expect_equal(avg_pool2d(image * 1024, {128, 64}), full({1, 1, 1, 1}, 1024, dtype));
    expect_equal(softmax(x, 0), x / count);
    expect_equal(scatter_add(zeros({1, 2}, dtype), zeros({count, 1}, DType::i64), x, 0), full({1, 2}, count, dtype));
    expect_equal(gradient_at([&](const Tensor& bias) { return x + bias; }, x[0]), full({2}, count, dtype));
  }
}

TEST_CASE("f32 products keep every bit of f32") {
  const double value = 1 + 0x1p-22;
  const Tensor identity = (reshape(arange(64), {64, 1}) == arange(64)).astype(DType::f32);
  expect_equal(matmul(full({64, 64}, value), identity), full({64, 64}, value));
  expect_equal(conv2d(full({64, 8, 8}, value), reshape(identity, {64, 64, 1, 1})), full({64, 8, 8}, value));
}

TEST_CASE("the error of a long sum stays near one rounding") {
  const Tensor x = full({1 << 20, 3}, 0.1);
  const Tolerance tolerance = {.relative = 2e-6};
  const double column = double{0.1F} * (1 << 20);
  expect_close(sum(x), tensor(3 * column), tolerance);
  expect_close(sum(x, 0), full({3}, column), tolerance);
  expect_close(sum(x[{Slice(), 1}]), tensor(column), tolerance);
  expect_close(sum(reshape(x, {-1, 96}), 0), full({96}, column / 32), tolerance);
}

TEST_CASE("values whose mean dwarfs their spread normalise like the centred values") {
  const Function norms[] = {
      [](const Tensor& x) { return batch_norm(x).output; },
      [](const Tensor& x) { return batch_norm(flatten(x, 0, 2)).output; },
      [](const Tensor& x) { return layer_norm(x, {x.shape()[-1]}); },
      [](const Tensor& x) { return layer_norm(x, x.shape()); },
      [](const Tensor& x) { return broadcast_to(var(x, {0, 2, 3}, true), x.shape()); },
  };
  random::seed(1);
  const Tensor noise = random::normal({5, 19, 11, 37});
  const Tensor weights = random::normal(noise.shape());
  for (const double offset : {1e4, -1e5, 1e6}) {
    const Tensor x = noise + offset;
    const Tensor centred = x.astype(DType::f64) - offset;
    for (const Function& norm : norms) {
      CAPTURE(offset, &norm - norms);
      const Function weighted = [&](const Tensor& y) { return reshape(norm(y), y.shape()) * weights; };
      const Tolerance tolerance = {.relative = 1e-4, .absolute = 1e-4};
      expect_close(norm(x), norm(centred).astype(DType::f32), tolerance);
      expect_close(gradient_at(weighted, x), gradient_at(weighted, centred).astype(DType::f32), tolerance);
    }
    const Tensor means = full({19}, offset);
    expect_close(batch_norm(x, means, full({19}, 9.0), {.eps = 0}), (centred / 3).astype(DType::f32));
  }
}

TEST_CASE("constant values normalise to 0") {
  for (const DType dtype : floating_dtypes) {
    const Tensor x = full({7, 19, 3}, 1234.567, dtype);
    expect_close(batch_norm(x).output, zeros_like(x));
    expect_close(layer_norm(x, {19, 3}), zeros_like(x));
  }
}

}  // namespace
}  // namespace reel::testing
