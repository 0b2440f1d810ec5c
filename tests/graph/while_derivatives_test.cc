// The derivatives of while_loop: their values, and their cost at n and 10n iterations.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <functional>
#include <string>

#include "tests/graph/kernel_meter.h"
#include "tests/graph/side_by_side.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

// Elementwise in x and n, which have one shape.
using Binary = std::function<Tensor(const Tensor& x, const Tensor& n)>;

List repeat(const Tensor& n, const Program& body, List carries) {
  carries.push_back(number(0));
  const auto step = [&](const List& now) {
    List next = body(now);
    next.push_back(now.back() + 1);
    return next;
  };
  return while_loop([&](const List& now) { return now.back() < n; }, step, carries);
}

// x to the power of n + 1. The carry and the invariant both depend on x.
Tensor power_by_loop(const Tensor& x, const Tensor& n) {
  return repeat(n, [&](const List& y) { return List{y[0] * x}; }, {x})[0];
}

double derivative_of_power(double x, int exponent, int order) {
  double factor = 1;
  for (int i = 0; i < order; ++i) factor *= exponent - i;
  return factor * std::pow(x, exponent - order);
}

// Applies the transforms that the letters name, from the last to the first: grad, jvp, vmap and trace.
Binary transformed(const std::string& letters, const Binary& f) {
  if (letters.empty()) return f;
  const Binary inner = transformed(letters.substr(1), f);
  if (letters[0] == 'v') return vmap(inner);
  if (letters[0] == 't') return trace(inner);
  return [inner, reverse = letters[0] == 'g'](const Tensor& x, const Tensor& n) {
    const std::function<Tensor(const Tensor&)> of_x = [&](const Tensor& y) { return inner(y, n); };
    return reverse ? vjp(of_x, x).second(ones_like(x)) : jvp(of_x, x, ones_like(x)).second;
  };
}

TEST_CASE("the derivatives of while_loop are right, and take linear work, under any transforms") {
  const std::string letters = GENERATE("tg", "vg", "tvg", "vtg", "tgv", "gtg", "tgg", "tjg", "jtg", "tgj", "tvgg",
                                       "tgvg", "gvg", "tjvg", "tggg", "tjgg", "tgjg", "tvggg");
  CAPTURE(letters);
  const bool mapped = letters.find('v') != std::string::npos;
  const auto order = static_cast<int>(std::ranges::count(letters, 'g') + std::ranges::count(letters, 'j'));
  KernelMeter meter;
  const Binary f = transformed(letters, power_by_loop);
  const auto runs_for = [&](int n) {
    std::vector<double> xs{1.01, -0.99, 1.5}, counts{1.0 * n, n / 2.0, 0}, expected;
    for (size_t i = 0; i < xs.size(); ++i) {
      expected.push_back(derivative_of_power(xs[i], static_cast<int>(counts[i]) + 1, order));
    }
    const auto argument = [&](const std::vector<double>& values) {
      return mapped ? numbers(values) : number(values[0]);
    };
    Tensor found;
    const size_t runs = meter.of([&] { found = f(argument(xs), argument(counts)); }).runs;
    expect_close(found, argument(expected));
    return runs;
  };
  const size_t few = runs_for(10);
  CHECK(runs_for(100) <= 11 * few);
}

TEST_CASE("a higher derivative of while_loop agrees with a C++ loop, for a body with a branch and several carries") {
  const Variable w(noise({3, 3}) / 2), unused(number(1));
  const auto body = [&](const List& c, const Tensor& x) {
    const Tensor mixed = cond(c[2] < 2, [&] { return matmul(w, c[0]); }, [&] { return c[0] * c[1]; });
    return List{tanh(mixed + x), c[0]};
  };
  Program looped = [&](const List& x) {
    List c{x[0], x[1], number(0)};
    for (int i = 0; i < 4; ++i) c = {body(c, x[0])[0], c[0], c[2] + 1};
    return List{c[0], c[1]};
  };
  Program whiled = [&](const List& x) {
    const List c = repeat(number(4), [&](const List& now) { return body(now, x[0]); }, x);
    return List{c[0], c[1]};
  };
  const State state{w, unused};
  for (int order = 1; order <= 2; ++order) {
    CAPTURE(order);
    looped = gradient_of(looped, state), whiled = gradient_of(whiled, state);
    expect_alike(traced(whiled), looped, {noise({3}), noise({3})}, state);
  }
}

// Reads x[i] and u[i - 1], and writes u[i], for i from 1 to below n. So u[i] is the product of x[0] to x[i].
Tensor running_product(const Tensor& x, const Tensor& n) {
  const auto step = [&](const List& c) {
    const Tensor i = c[1].astype(DType::i64) + 1;
    return List{at(c[0], i).set(c[0][i - 1] * x[i])};
  };
  return sum(repeat(n - 1, step, {x})[0]);
}

TEST_CASE("the gradient of a while_loop that reads and writes single elements takes linear work and memory") {
  const bool mapped = GENERATE(false, true);
  CAPTURE(mapped);
  const Binary gradient = [](const Tensor& x, const Tensor& n) { return grad(running_product)(x, n); };
  KernelMeter meter;
  const Binary f = transformed(mapped ? "tv" : "t", gradient);
  const auto cost = [&](int64_t size) {
    // At x = 1, the derivative for x[i] is the number of products that it is in.
    const Tensor counts = numbers({1.0 * static_cast<double>(size), 0.5 * static_cast<double>(size)});
    const Tensor expected = maximum(expand_dims(counts, 1) - arange(size), 1);
    const Tensor x = mapped ? ones({2, size}, DType::f64) : ones({size}, DType::f64), n = mapped ? counts : counts[0];
    const size_t held = memory::stats().bytes_in_use;
    memory::reset_peak();
    const size_t bytes = meter.of([&] { expect_close(f(x, n), mapped ? expected : expected[0]); }).new_bytes;
    return std::pair{bytes, memory::stats().peak_bytes_in_use - held};
  };
  const auto [bytes, peak] = cost(200);
  const auto [more_bytes, higher_peak] = cost(2000);
  CHECK(more_bytes <= 12 * bytes);
  CHECK(higher_peak <= 12 * peak);
}

TEST_CASE("the higher derivatives of such a loop agree with eager code") {
  Program f = [](const List& x) { return List{running_product(tanh(x[0]), number(6))}; };
  for (int order = 1; order <= 3; ++order) {
    CAPTURE(order);
    f = gradient_of(f);
    expect_traced_as_eager(f, {noise({300})});
  }
}

TEST_CASE("a carry that the result does not depend on adds no NaN to the gradient") {
  const Binary f = [](const Tensor& x, const Tensor& n) {
    return repeat(n, [&](const List& y) { return List{y[0] * x, sqrt(y[0] - y[0])}; }, {x, x})[0];
  };
  expect_close(transformed("tg", f)(number(2), number(2)), number(12));
}

TEST_CASE("a derivative of while_loop saves only the carries that it reads", "[cpu]") {
  const std::string letters = GENERATE("tg", "tgg");
  const Tensor x = full({10'000}, 0.5, DType::f64);
  // The gradient of x is a large total in the backward loop.
  const Binary f = transformed(letters, [](const Tensor& table, const Tensor& n) {
    const Tensor y = repeat(n, [&](const List& c) { return List{sin(c[0]) * mean(table)}; }, {number(1)})[0];
    return y * table;
  });
  const auto peak = [&](int n) {
    f(x, number(n));
    memory::reset_peak();
    f(x, number(n));
    return memory::stats().peak_bytes_in_use - memory::stats().bytes_in_use;
  };
  const size_t few = peak(20);
  CHECK(peak(200) <= few + x.spec().bytes());
}

}  // namespace
}  // namespace reel::testing
