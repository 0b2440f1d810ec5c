// C++ numbers among tensors: their precision, the default dtype, and numbers that a dtype has no room for.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <functional>
#include <vector>

#include "tests/support/expect.h"
#include "tests/support/switched.h"

namespace reel::testing {
namespace {

using Formula = std::function<Tensor(const Tensor& x, const Tensor& condition)>;

constexpr Tolerance few_roundings{.relative = 1e-15};

Tensor doubles(const std::vector<double>& values) { return from_vector(values); }

// For x = (1, 1) and the condition (true, false): eagerly, traced, mapped, and as the derivative for x.
void expect_doubles(const Formula& f, double first, double second) {
  const Tensor x = ones({2}, DType::f64), condition = tensor({true, false}), expected = doubles({first, second});
  expect_close(f(x, condition), expected, few_roundings);
  expect_close(trace(f)(x, condition), expected, few_roundings);
  expect_close(vmap(f)(stack({x, x}), stack({condition, condition}))[1], expected, few_roundings);
  GradientTape tape;
  tape.watch(x);
  expect_close(tape.gradient(f(x, condition), x), expected, few_roundings);
}

TEST_CASE("what is computed from numbers alone keeps double precision until it meets a tensor") {
  using In = const Tensor&;
  expect_doubles([](In x, In) { return x / square(0.1); }, 1 / (0.1 * 0.1), 1 / (0.1 * 0.1));
  expect_doubles([](In x, In) { return x * (1 - sigmoid(0.1) / 3); }, 0.8250069375070200, 0.8250069375070200);
  expect_doubles([](In x, In) { return x * divide(1, square(3)); }, 1.0 / 9, 1.0 / 9);
  expect_doubles([](In x, In) { return x * clip(0.3, 0.1, 0.2); }, 0.2, 0.2);
  expect_doubles([](In x, In) { return x * stack({square(0.1), maximum(0.3, 0)}); }, 0.1 * 0.1, 0.3);
  expect_doubles([](In x, In c) { return x * where(c, 0.1, 0.2); }, 0.1, 0.2);
  expect_doubles([](In x, In c) { return x * (0.3 + c * 0.1 - 0.2 * !c); }, 0.3 + 0.1, 0.3 - 0.2);
  expect_doubles([](In x, In c) { return x * where(c, 1e300, 1e-300); }, 1e300, 1e-300);
  expect_doubles([](In x, In c) { return x * (0.1 * where(c, 1, -3)); }, 0.1, 0.1 * -3);
  expect_doubles([](In x, In c) { return x * where(c, 0.1, where(!c, square(0.3), 0)); }, 0.1, 0.3 * 0.3);
  expect_doubles([](In x, In c) { return x * mean(log(where(c, 0.3, 0.7))); }, std::log(0.21) / 2, std::log(0.21) / 2);
  expect_doubles([](In x, In c) { return x * flip(expand_dims(where(c, 0.1, 0.2), 0))[0]; }, 0.2, 0.1);
}

TEST_CASE("a long chain of ops on numbers stays exact") {
  const Tensor condition = tensor({true, false});
  Tensor total = where(condition, 0.0, 0.0);
  double first = 0, second = 0;
  for (int i = 0; i < 1000; ++i, first += 0.1, second += 0.3) total += where(condition, 0.1, 0.3);
  expect_equal(total.astype(DType::f64), doubles({first, second}));
}

TEST_CASE("such a result has the default dtype, and is an ordinary tensor of it") {
  const Tensor condition = tensor({true, false});
  expect_equal(where(condition, 0.1, 0.2), tensor({0.1, 0.2}));
  expect_close(matmul(where(condition, 0.5, 0.25), ones({2})), tensor(0.75));
  expect_close(ones({1}) * (square(1e30) / 1e59), tensor({10.0}));
  expect_equal((ones({}) * square(0.1)).astype(DType::f64), tensor(double{0.01F}, DType::f64));

  const Tensor source = square(0.1);
  const auto cubed = [&](const Tensor& x) { return x * source * (source * source); };
  GradientTape tape({.persistent = true});
  tape.watch(source);
  const Tensor x = ones({2}, DType::f64);
  expect_close(tape.gradient(cubed(x), source), tensor(6e-4), Tolerance{.relative = 1e-6});
  expect_close(tape.gradient(trace(cubed)(x), source), tensor(6e-4), Tolerance{.relative = 1e-6});
}

TEST_CASE("a condition in the program's own memory is not read again", "[cpu]") {
  bool flags[] = {true, false};
  const Tensor chosen = where(io::wrap(flags, {2}), 0.1, 0.2);
  std::swap(flags[0], flags[1]);
  expect_equal(chosen.astype(DType::f64), doubles({0.1, 0.2}));
}

TEST_CASE("the default dtype is that of new tensors, of layers, and of real functions of integers") {
  const auto third = trace([](const Tensor& counts) { return counts / 3; });
  expect_close(third(tensor({1})), tensor({1.0 / 3}, DType::f32));

  const Switched wide(set_default_f64);
  expect_equal(tensor({0.1}), doubles({0.1}));
  expect_close(lgamma(tensor({100})), doubles({359.1342053695754}), few_roundings);
  expect_equal(third(tensor({1})), doubles({1.0 / 3}));
  const Tensor counts = tensor({{1, 2}, {3, 5}});
  for (const Tensor& made :
       {zeros({1}), ones({1}), full({1}, 0.1), arange(0.5), eye(1), linspace(0, 1, 2), one_hot(counts, 6), mean(counts),
        var(counts), counts * 0.5, square(0.1), linalg::inv(counts), random::uniform({1}), random::normal({1}),
        prob::Normal(0, 1).log_prob(0.5), nn::Linear(2, 2).weight.value(), nn::LayerNorm({2})(ones({2}))}) {
    CHECK(made.dtype() == DType::f64);
  }
  CHECK((ones({2}, DType::f32) * 0.1 + tensor(0.1)).dtype() == DType::f32);
  expect_error([] { set_default_dtype(DType::f16); }, {"f32 or f64", "Autocast"});
}

TEST_CASE("an integer tensor that would wrap around is an error, as a number is") {
  const Tensor bytes = tensor({0, 5, 200}, DType::u8);
  using Binary = std::function<Tensor(const Tensor&, const Tensor&)>;
  using In = const Tensor&;
  const std::vector<Binary> functions{
      [](In a, In b) { return maximum(a, b); },      [](In a, In b) { return minimum(b, a); },
      [](In a, In b) { return floor_divide(a, b); }, [](In a, In b) { return a % b; },
      [](In a, In b) { return pow(a, b); },          [](In a, In b) { return bitwise_right_shift(a, b); },
      [](In a, In b) { return clip(a, b, 255); },    [](In a, In b) { return where(a > 0, a, b); },
      [](In a, In b) { return at(a, 0).set(b); },    [](In a, In b) { return at(a, Slice(0, 2)).min(stack({b, b})); }};
  for (const Binary& f : functions) {
    const Binary traced = trace(f);
    const Binary mapped = [&](In a, In b) { return vmap(f, {.in_axes = {std::nullopt, 0}})(a, stack({b}))[0]; };
    for (const Binary& form : {f, traced, mapped}) {
      expect_equal(form(bytes, tensor(3)), f(bytes, tensor(3, DType::u8)));
      for (const int stray : {-1, 259}) expect_error([&] { form(bytes, tensor(stray)); }, {"does not fit"});
    }
  }
}

TEST_CASE("a finite number that a tensor could only hold as an infinity is an error") {
  const Variable halves(zeros({2}, DType::f16));
  expect_error([] { tensor({1e6}, DType::f16); }, {"tensor: 1000000 does not fit f16"});
  expect_error([] { full({2}, -1e39); }, {"full", "does not fit f32"});
  expect_error([] { arange(0, 1e5, 1e4, DType::f16); }, {"arange", "does not fit f16"});
  expect_error([] { linspace(0, 1e5, 3, {.dtype = DType::f16}); }, {"linspace", "does not fit f16"});
  expect_error([&] { at(halves, 0).assign(65520); }, {"at: 65520 does not fit f16"});
  at(halves, 0).assign(65519);
  at(halves, 1).assign(-INFINITY);
  expect_equal(halves, tensor({65504.0F, -INFINITY}, DType::f16));
}

}  // namespace
}  // namespace reel::testing
