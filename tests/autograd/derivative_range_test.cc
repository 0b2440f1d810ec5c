// Derivatives that fit their dtype although a value on the way to them does not. The expected values are the formulas
// of calculus, in the C library's double.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <functional>
#include <numbers>

#include "reel/reel.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

using Function = std::function<Tensor(const Tensor&)>;

// The slope of an elementwise function times `factor`, in both modes, eagerly and traced.
void expect_slopes(const Function& f, const Tensor& x, const Tensor& factor, const Tensor& expected,
                   Tolerance tolerance) {
  const auto both_modes = [&](const Tensor& at, const Tensor& seed) {
    return std::array{vjp(f, at).second(seed), jvp(f, at, seed).second};
  };
  for (const Tensor& slope : tree::leaves(std::pair{both_modes(x, factor), trace(both_modes)(x, factor)})) {
    expect_close(slope, expected, tolerance);
  }
}

void expect_slope(const Function& f, DType dtype, double x, double factor, double expected, double tolerance) {
  CAPTURE(x, factor, expected);
  expect_slopes(f, tensor({x}, dtype), tensor({factor}, dtype), tensor({expected}, dtype), {.relative = tolerance});
}

struct Derivative {
  const char* name;
  Function function;
  double (*slope)(double x);
  double roundings = 1;  // More where the rule starts from the rounded output.
};

constexpr double erf_slope = 2 * std::numbers::inv_sqrtpi;
Tensor like(const Tensor& x, double value) { return full_like(x, value); }

const Derivative derivatives[] = {
    {"log2", [](auto& x) { return log2(x); }, [](double x) { return x < 0 ? NAN : std::numbers::log2e / x; }},
    {"log10", [](auto& x) { return log10(x); }, [](double x) { return x < 0 ? NAN : std::numbers::log10e / x; }},
    {"log1p", [](auto& x) { return log1p(x); }, [](double x) { return x < -1 ? NAN : 1 / (1 + x); }},
    {"expm1", [](auto& x) { return expm1(x); }, [](double x) { return std::exp(x); }},
    {"sqrt", [](auto& x) { return sqrt(x); }, [](double x) { return 0.5 / std::sqrt(x); }},
    {"rsqrt", [](auto& x) { return rsqrt(x); }, [](double x) { return -0.5 * std::pow(x, -1.5); }, 2.5},
    {"reciprocal", [](auto& x) { return like(x, 1) / x; }, [](double x) { return -1 / (x * x); }, 2},
    {"pow", [](auto& x) { return pow(x, like(x, 0.125)); }, [](double x) { return 0.125 * std::pow(x, -0.875); }},
    {"cube", [](auto& x) { return pow(x, like(x, 3)); }, [](double x) { return 3 * x * x; }},
    {"exp2", [](auto& x) { return pow(like(x, 2), x); }, [](double x) { return std::exp2(x) * std::numbers::ln2; }},
    {"tan", [](auto& x) { return tan(x); }, [](double x) { return std::pow(std::cos(x), -2); }, 2},
    {"asin", [](auto& x) { return asin(x); }, [](double x) { return 1 / std::sqrt(1 - x * x); }},
    {"acos", [](auto& x) { return acos(x); }, [](double x) { return -1 / std::sqrt(1 - x * x); }},
    {"atan", [](auto& x) { return atan(x); }, [](double x) { return 1 / (1 + x * x); }},
    {"atan2", [](auto& x) { return atan2(x, like(x, 3)); }, [](double x) { return 3 / (9 + x * x); }},
    {"hypot", [](auto& x) { return hypot(x, like(x, 4096)); }, [](double x) { return x / std::hypot(x, 4096); }},
    {"sinh", [](auto& x) { return sinh(x); }, [](double x) { return std::cosh(x); }},
    {"cosh", [](auto& x) { return cosh(x); }, [](double x) { return std::sinh(x); }},
    {"asinh", [](auto& x) { return asinh(x); }, [](double x) { return 1 / std::hypot(x, 1); }},
    {"acosh", [](auto& x) { return acosh(x); }, [](double x) { return x < 1 ? NAN : 1 / std::sqrt(x * x - 1); }},
    {"atanh", [](auto& x) { return atanh(x); }, [](double x) { return x * x > 1 ? NAN : 1 / (1 - x * x); }},
    {"erf", [](auto& x) { return erf(x); }, [](double x) { return erf_slope * std::exp(-x * x); }},
    {"erfc", [](auto& x) { return erfc(x); }, [](double x) { return -erf_slope * std::exp(-x * x); }},
    {"softplus", [](auto& x) { return softplus(x); }, [](double x) { return 1 / (1 + std::exp(-x)); }},
    {"xlogy", [](auto& x) { return xlogy(like(x, 512), x); }, [](double x) { return x < 0 ? NAN : 512 / x; }},
    {"logaddexp", [](auto& x) { return logaddexp(x, like(x, 9)); }, [](double x) { return 1 / (1 + std::exp(9 - x)); }},
};

TEST_CASE("an f16 or bf16 derivative is right wherever it fits f16") {
  const DType dtype = GENERATE(DType::f16, DType::bf16);
  const Tensor magnitudes = pow(2.0, arange(-15.0, 15.9, 0.13));
  const std::vector<double> points = concat({magnitudes, -magnitudes}).astype(dtype).to_vector<double>();
  for (const auto& [name, function, slope, roundings] : derivatives) {
    std::vector<double> xs, factors, expected;
    for (const double x : points) {
      for (const double factor : {0x1p-14, 0x1p-5, 1.0, 0x1p7, 0x1p15}) {
        const double product = factor * slope(x);
        if (!(std::abs(product) > 0x1p-14 && std::abs(product) < 65000)) continue;
        xs.push_back(x);
        factors.push_back(factor);
        expected.push_back(product);
      }
    }
    CAPTURE(name, dtype == DType::f16);
    CHECK(xs.size() > 100);
    expect_slopes(function, from_vector(xs).astype(dtype), from_vector(factors).astype(dtype),
                  from_vector(expected).astype(dtype), {.relative = roundings * finfo(dtype).eps});
  }
}

TEST_CASE("f16 derivatives of whole formulas") {
  const auto expect = [](const Function& f, double x, double slope) { expect_slope(f, DType::f16, x, 1, slope, 3e-3); };
  expect([](auto& x) { return x * rsqrt(x * x + 1e-5); }, 0, 316.2);
  expect([](auto& x) { return 1000 * log10(x); }, 0.01, 43420);
  expect([](auto& x) { return 1024 * atan(x); }, 300, 0.011378);
  expect_slope([](auto& x) { return lgamma(x); }, DType::f16, 0x1p-20, 0x1p-10, -1024, 1e-3);  // -1 / x near 0.
  expect_slope([](auto& x) { return digamma(x); }, DType::f16, 0x1p-10, 0x1p-10, 1024, 1e-3);  // 1 / x^2.
}

TEST_CASE("the terms of a broadcast f16 operand's gradient are summed before they are rounded") {
  const Tensor many = full({1 << 16}, 0x1p-12, DType::f16);
  const auto f = [&](const Tensor& divisor) { return sum(many / divisor); };
  expect_equal(grad(f)(full({1}, 256, DType::f16)), full({1}, -0x1p-12, DType::f16));
}

TEST_CASE("f16 derivatives of reductions") {
  const Tensor ties = zeros({100'000}, DType::f16);
  expect_equal(jvp([](const Tensor& x) { return max(x); }, ties, full_like(ties, 0x1p-10)).second,
               tensor(0x1p-10, DType::f16));
  const auto last_product = [](const Tensor& x) { return cumprod(x)[-1]; };
  expect_equal(grad(last_product)(tensor({0x1p-10, 1.0, 512.0, 512.0}, DType::f16))[1], tensor(256, DType::f16));
  // Each class has the probability 1e-5. A step in all but one of them lowers that one's logarithm by as much.
  const Tensor others = where(arange(ties.size()) == 0, 0, full_like(ties, 0x1p-10));
  expect_close(jvp([](const Tensor& x) { return log_softmax(x); }, ties, others).second[0],
               tensor(-0x1p-10, DType::f16), Tolerance{.relative = 5e-3});
}

TEST_CASE("f32 and f64 derivatives whose factors overflow") {
  const DType dtype = GENERATE(DType::f32, DType::f64);
  const double big = dtype == DType::f32 ? 0x1p100 : 0x1p800, tolerance = 4 * finfo(dtype).eps;
  expect_slope([](auto& x) { return atan(x); }, dtype, big, big, 1 / big, tolerance);
  expect_slope([](auto& x) { return 1 / x; }, dtype, 1 / big, 1 / big, -big, tolerance);
  expect_slope([](auto& x) { return rsqrt(x); }, dtype, 1 / big, 1 / big, -0.5 * std::sqrt(big), tolerance);
  expect_slope([&](auto& x) { return x * rsqrt(x * x + 1 / big); }, dtype, 0, 1, std::sqrt(big), tolerance);
  const double denormal = finfo(dtype).smallest_normal / 8;
  expect_slope([](auto& x) { return log10(x); }, dtype, denormal, 1, std::numbers::log10e / denormal, tolerance);
  expect_slope([](auto& x) { return pow(x, 0); }, dtype, denormal, 1, 0, 0);
}

}  // namespace
}  // namespace reel::testing
