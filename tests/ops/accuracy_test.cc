// The real functions over their whole range, against <cmath> in long double and against mpmath.
// docs/functions.md states these bounds.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <fstream>
#include <functional>
#include <iomanip>
#include <limits>
#include <map>
#include <numbers>
#include <string_view>

#include "reel/reel.h"
#include "tests/ops/dtypes.h"
#include "tests/ops/instruction_sets.h"

namespace reel::testing {
namespace {

using Real = long double;

constexpr double inf = std::numeric_limits<double>::infinity();

// The largest error in f32 and f64, in ULP. In f16 and bf16 it is at most 1. Most of a GPU's functions are CUDA's own.
struct Bound {
  double cpu;
  double gpu;
};

struct Function {
  std::string_view name;
  Tensor (*actual)(Operand x);
  Real (*exact)(Real x);
  Bound ulps;

  // Below this argument the result cancels or underflows, so a result under 1 is held only to the last place of 1.
  double absolute_below = -inf;
};

struct BinaryFunction {
  std::string_view name;
  Tensor (*actual)(Operand a, Operand b);
  Real (*exact)(Real a, Real b);
  Bound ulps;
  bool absolute = false;  // Like Function::absolute_below, for all arguments.
};

Real logistic(Real x) { return 1 / (1 + std::exp(-x)); }

Real exact_gelu_tanh(Real x) {
  return x * logistic(std::sqrt(8 / std::numbers::pi_v<Real>) * (x + 0.044715L * x * x * x));
}

Real exact_logaddexp(Real a, Real b) {
  if (std::isnan(a) || std::isnan(b)) return NAN;
  return std::max(a, b) + std::log1p(a == b ? 1 : std::exp(-std::abs(a - b)));
}

// By Newton's method, which rises to it from 0.
Real exact_erfinv(Real x) {
  const Real size = std::abs(x);
  if (!(size < 1)) return size == 1 ? x * inf : NAN;
  Real y = 0, step = 1;
  while (step > 1e-15L * y) {
    const Real shortfall = size < 0.5 ? size - std::erf(y) : std::erfc(y) - (1 - size);
    step = shortfall * std::exp(y * y) / (2 * std::numbers::inv_sqrtpi_v<Real>);
    y += step;
  }
  return std::copysign(y, x);
}

constexpr Function functions[] = {
    {"exp", exp, [](Real x) { return std::exp(x); }, {2, 2}},
    {"log", log, [](Real x) { return std::log(x); }, {1, 4}},
    {"log2", log2, [](Real x) { return std::log2(x); }, {1, 4}},
    {"log10", log10, [](Real x) { return std::log10(x); }, {1, 4}},
    {"expm1", expm1, [](Real x) { return std::expm1(x); }, {1, 4}},
    {"log1p", log1p, [](Real x) { return std::log1p(x); }, {1.5, 4}},
    {"sqrt", sqrt, [](Real x) { return std::sqrt(x); }, {0.501, 0.501}},
    {"rsqrt", rsqrt, [](Real x) { return 1 / std::sqrt(x); }, {2, 2}},
    {"reciprocal", reciprocal, [](Real x) { return 1 / x; }, {0.501, 0.501}},
    {"sin", sin, [](Real x) { return std::sin(x); }, {1.5, 4}},
    {"cos", cos, [](Real x) { return std::cos(x); }, {1.5, 4}},
    {"tan", tan, [](Real x) { return std::tan(x); }, {1.5, 5}},
    {"asin", asin, [](Real x) { return std::asin(x); }, {1, 4}},
    {"acos", acos, [](Real x) { return std::acos(x); }, {1, 4}},
    {"atan", atan, [](Real x) { return std::atan(x); }, {1, 4}},
    {"sinh", sinh, [](Real x) { return std::sinh(x); }, {3, 4}},
    {"cosh", cosh, [](Real x) { return std::cosh(x); }, {3, 4}},
    {"tanh", tanh, [](Real x) { return std::tanh(x); }, {4, 4}},
    {"asinh", asinh, [](Real x) { return std::asinh(x); }, {1.5, 4}},
    {"acosh", acosh, [](Real x) { return std::acosh(x); }, {1.5, 5}},
    {"atanh", atanh, [](Real x) { return std::atanh(x); }, {1.5, 4}},
    {"erf", erf, [](Real x) { return std::erf(x); }, {1.5, 4}},
    {"erfc", erfc, [](Real x) { return std::erfc(x); }, {1.5, 6}},
    {"erfinv", erfinv, exact_erfinv, {5, 9}},
    {"lgamma", lgamma, [](Real x) { return std::lgamma(x); }, {1.5, 7}, -2},
    {"floor", floor, [](Real x) { return std::floor(x); }, {0, 0}},
    {"ceil", ceil, [](Real x) { return std::ceil(x); }, {0, 0}},
    {"round", round, [](Real x) { return std::rint(x); }, {0, 0}},
    {"trunc", trunc, [](Real x) { return std::trunc(x); }, {0, 0}},
    {"sigmoid", sigmoid, logistic, {4, 4}},
    {"silu", silu, [](Real x) { return x * logistic(x); }, {6, 6}, -1},
    {"softplus", softplus, [](Real x) { return exact_logaddexp(x, 0); }, {3, 6}},
    {"mish", mish, [](Real x) { return x * std::tanh(exact_logaddexp(x, 0)); }, {6, 9}, -87},
    {"log_sigmoid", log_sigmoid, [](Real x) { return -exact_logaddexp(-x, 0); }, {3, 6}},
    {"elu", [](Operand x) { return elu(x.tensor()); }, [](Real x) { return x > 0 ? x : std::expm1(x); }, {1, 4}},
    {"gelu", gelu, [](Real x) { return x * std::erfc(-x / std::numbers::sqrt2_v<Real>) / 2; }, {6, 6}, -1},
    {"gelu_tanh", gelu_tanh, exact_gelu_tanh, {6, 6}, -1},
    {"pow(x, -1.25)", [](Operand x) { return pow(x, -1.25); }, [](Real x) { return std::pow(x, -1.25L); }, {2, 2}},
    {"pow(x, 3)", [](Operand x) { return pow(x, 3); }, [](Real x) { return x * x * x; }, {2, 2}},
    {"pow(1.5, x)", [](Operand x) { return pow(1.5, x); }, [](Real x) { return std::pow(1.5L, x); }, {2, 2}},
};

constexpr BinaryFunction binary_functions[] = {
    {"atan2", atan2, [](Real y, Real x) { return std::atan2(y, x); }, {1.5, 4}},
    {"hypot", hypot, [](Real x, Real y) { return std::hypot(x, y); }, {1.5, 4}},
    {"copysign", copysign, [](Real x, Real sign) { return std::copysign(x, sign); }, {0, 0}},
    {"xlogy", xlogy, [](Real x, Real y) { return x == 0 && !std::isnan(y) ? 0 : x * std::log(y); }, {2, 4}},
    {"logaddexp", logaddexp, exact_logaddexp, {2, 4}, true},
    {"logsumexp",
     [](Operand a, Operand b) { return logsumexp(stack({a.tensor(), b.tensor()}), 0); },
     exact_logaddexp,
     {2, 4},
     true},
};

// Every binade from the denormals up, and more closely the ranges where the functions bend, saturate or overflow.
std::vector<double> arguments(DType dtype, int count) {
  const FloatFormat format = format_of(dtype);
  const double lowest_exponent = 1 - format.max_exponent - format.fraction_bits;
  const auto largest = static_cast<double>(format.overflow() - format.spacing_at(format.overflow() / 2));
  std::vector<double> values = {0, 0.5, 1, 2, 2.5, inf, NAN, largest, static_cast<double>(format.spacing_at(0))};
  for (int i = 0; i < count; ++i) {
    const double share = (i + 0.618) / count;
    values.push_back(std::exp2(std::lerp(lowest_exponent, format.max_exponent + 1, share)));
    values.push_back(i * std::numbers::pi / 2);
    values.push_back(1 + (i % 2 == 0 ? 1 : -1) * std::exp2(-share * (format.fraction_bits + 2)));
    for (const double end : {1.5, 12.0, 110.0, 760.0}) values.push_back(end * share);
  }
  // Just short of the overflow of sinh and cosh, and of lgamma, in f32 and f64.
  values.insert(values.end(), {89.3, 710.4, 4.06e36, 2.558e305});
  for (size_t i = 0, size = values.size(); i < size; ++i) values.push_back(-values[i]);
  return from_vector(values).astype(dtype).to_vector<double>();
}

struct Sample {
  double x;
  Real exact;
  Real scale = 0;  // The error is counted in the last place of this, if the result is smaller.
  double y = 0;
};

// A result that overflows counts as the first power of 2 beyond the dtype. A zero must have the right sign if the
// argument is zero, or the function is exact.
Real error_in_ulps(const Sample& sample, const FloatFormat& format, Real actual, bool is_exact) {
  if (std::isnan(sample.exact) || std::isnan(actual)) return std::isnan(sample.exact) == std::isnan(actual) ? 0 : inf;
  const bool sign_matters = sample.exact == 0 && sample.scale == 0 && (sample.x == 0 || is_exact);
  if (sign_matters && std::signbit(actual) != std::signbit(sample.exact)) return inf;
  const Real end = format.overflow();
  const Real exact = std::clamp(sample.exact, -end, end);
  return std::abs(std::clamp(actual, -end, end) - exact) / format.spacing_at(std::max(std::abs(exact), sample.scale));
}

void check_accuracy(std::string_view name, Bound ulps, DType dtype, const std::vector<Sample>& samples,
                    const std::function<Tensor(const Tensor& x, const Tensor& y)>& function) {
  const FloatFormat format = format_of(dtype);
  const double bound = std::min(default_device() == Device::cpu() ? ulps.cpu : ulps.gpu, is_half(dtype) ? 1 : inf);
  const auto column = [&](double Sample::* member) {
    std::vector<double> values(samples.size());
    std::ranges::transform(samples, values.begin(), member);
    return from_vector(values).astype(dtype);
  };
  const Tensor x = column(&Sample::x), y = column(&Sample::y);
  for_each_instruction_set([&] {
    const std::vector<double> actual = function(x, y).to_vector<double>();
    Real worst_error = 0;
    size_t worst = 0;
    for (size_t i = 0; i < samples.size(); ++i) {
      const Real error = error_in_ulps(samples[i], format, actual[i], bound == 0);
      if (error <= worst_error) continue;
      worst_error = error;
      worst = i;
    }
    INFO(std::setprecision(17) << name << " in " << dtype << " at " << samples[worst].x << ", " << samples[worst].y
                               << " is " << actual[worst] << ", not " << samples[worst].exact);
    CHECK(worst_error <= bound);
  });
}

TEST_CASE("the real functions and activations are accurate to a few units in the last place") {
  for (const DType dtype : floating_dtypes) {
    const std::vector<double> points = arguments(dtype, 1500);
    std::vector<Sample> samples(points.size());
    for (const Function& f : functions) {
      std::ranges::transform(points, samples.begin(), [&](double x) {
        return Sample{.x = x, .exact = f.exact(x), .scale = x < f.absolute_below ? 1.0L : 0.0L};
      });
      check_accuracy(f.name, f.ulps, dtype, samples, [&](const Tensor& x, const Tensor&) { return f.actual(x); });
    }
  }
}

TEST_CASE("the functions of two arguments are accurate to a few units in the last place") {
  for (const DType dtype : floating_dtypes) {
    const std::vector<double> coarse = arguments(dtype, 4), fine = arguments(dtype, 500);
    for (const BinaryFunction& f : binary_functions) {
      std::vector<Sample> samples;
      const auto add_sample = [&](double x, double y) {
        samples.push_back({.x = x, .exact = f.exact(x, y), .scale = f.absolute ? 1.0L : 0.0L, .y = y});
      };
      for (const double x : coarse) {
        for (const double y : coarse) {
          // A GPU's conversions do not keep the sign of a NaN.
          if (f.name != "copysign" || !is_half(dtype) || !std::isnan(y)) add_sample(x, y);
        }
      }
      // Pairs from different ranges, and of like size from the same one.
      for (size_t i = 20; i < fine.size() / 2; ++i) {
        for (const size_t distance : {1, 7}) add_sample(fine[i + (i % 2) * fine.size() / 2], fine[i - distance]);
        add_sample(-fine[i], -fine[i - 7]);
      }
      check_accuracy(f.name, f.ulps, dtype, samples, f.actual);
    }
  }
}

// Below 0, an even order has a root between each two poles, where terms of about this size cancel.
Real polygamma_scale(int order, Real x) {
  if (x > 0 || order % 2 == 1) return 0;
  return order == 0 ? 1 + std::log1p(-x) : std::ldexp(std::tgamma(order + 1.0L), order + 1);
}

TEST_CASE("digamma and polygamma are accurate to a few units in the last place") {
  std::map<int, std::vector<Sample>> orders;
  std::ifstream file("tests/ops/reference/polygamma.txt");
  for (std::string order, x, exact; file >> order >> x >> exact;) {
    const double point = std::strtod(x.c_str(), nullptr);
    orders[std::stoi(order)].push_back(
        {.x = point, .exact = std::strtold(exact.c_str(), nullptr), .scale = polygamma_scale(std::stoi(order), point)});
  }
  REQUIRE(orders.size() == 6);
  for (auto& entry : orders) {
    const int order = entry.first;
    std::vector<Sample>& samples = entry.second;
    const std::string name = "polygamma " + std::to_string(order);
    const auto function = [&](const Tensor& x, const Tensor&) { return polygamma(order, x); };
    check_accuracy(name, {5.0 + 2 * order, 8.0 + 2 * order}, DType::f64, samples, function);
    std::erase_if(samples, [](const Sample& s) { return std::abs(s.x) >= 0x1p128 || static_cast<float>(s.x) != s.x; });
    check_accuracy(name, {0.501, 0.501}, DType::f32, samples, function);
  }
}

TEST_CASE("arithmetic keeps denormals and the sign of zero") {
  for (const DType dtype : floating_dtypes) {
    CAPTURE(dtype);
    const auto tiny = static_cast<double>(format_of(dtype).spacing_at(0));
    const Tensor x = full({67}, tiny, dtype);
    CHECK((x + x)[-1].item<double>() == 2 * tiny);
    CHECK(relu(x)[0].item<double>() == tiny);
    CHECK(sign(x)[0].item<double>() == 1);
    CHECK(sum(x).item<double>() == 67 * tiny);
    const Tensor negative_zero = -zeros({67}, dtype);
    CHECK((1 / negative_zero)[0].item<double>() == -inf);
    CHECK((1 / abs(negative_zero))[0].item<double>() == inf);
  }
}

}  // namespace
}  // namespace reel::testing
