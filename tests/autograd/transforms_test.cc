// grad, vjp, jvp, jacobian and their like, against derivatives worked out by hand.
#include <catch2/catch_test_macros.hpp>
#include <map>
#include <string>

#include "reel/core/interceptor.h"
#include "reel/reel.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

struct Line {
  Tensor slope, offset;
  auto fields() { return std::tie(slope, offset); }
};

Tensor derivative(const std::function<Tensor(const Tensor&)>& f, const Tensor& x, bool forward) {
  return forward ? jvp(f, x, ones_like(x)).second : grad(f)(x);
}

TEST_CASE("grad takes trees, other arguments and auxiliary results") {
  const auto loss = [](const Line& line, const Tensor& x, int power) {
    const Tensor y = line.slope * x + line.offset;
    return std::pair{sum(pow(y, power)), std::map<std::string, Tensor>{{"y", y}}};
  };
  const Line line{tensor(2.0), tensor(1.0)};
  const Tensor x = tensor({1.0, 2.0});

  const auto [gradient, auxiliary] = grad(loss)(line, x, 2);
  expect_close(gradient.slope, tensor(26.0));
  expect_close(gradient.offset, tensor(16.0));
  expect_equal(auxiliary.at("y"), tensor({3.0, 5.0}));

  const auto [value, both] = value_and_grad<1, 0>(loss)(line, x, 2);
  expect_close(value.first, tensor(34.0));
  expect_close(std::get<0>(both), tensor({12.0, 20.0}));
  expect_close(std::get<1>(both).offset, tensor(16.0));
  expect_close(grad<1>(loss)(line, x, 1).first, tensor({2.0, 2.0}));
}

TEST_CASE("one tensor in two places has two derivatives") {
  const Tensor x = tensor(3.0);
  const auto f = [&](const Tensor& a, const Tensor& b) { return a * a * b * x; };
  const auto [da, db] = grad<0, 1>(f)(x, x);
  expect_close(da, tensor(54.0));
  expect_close(db, tensor(27.0));
  expect_close(jvp([&](const Tensor& a) { return a * x; }, x, tensor(1.0)).second, x);
}

TEST_CASE("a Variable among the arguments counts wherever it is read") {
  const Variable w(tensor(3.0));
  const auto f = [&](const std::vector<Variable>&) { return w * w * w; };
  const std::vector<Variable> parameters{w};
  expect_close(grad(f)(parameters)[0], tensor(27.0));
  expect_close(jvp(f, parameters, std::vector{tensor(2.0)}).second, tensor(54.0));
  expect_close(hessian(f)(parameters)[0][0], tensor(18.0));
  expect_close(grad([](const Tensor& x) { return x * x; })(w), tensor(6.0));
  check_gradients(f, parameters);
  expect_equal(w, tensor(3.0));
}

// Siskind and Pearlmutter's example: d/dx (x * d/dy (x + y)) is 1, and confusion gives 2.
TEST_CASE("nested derivatives keep their perturbations apart") {
  for (const bool outer : {false, true}) {
    for (const bool inner : {false, true}) {
      const auto sum_rule = [&](const Tensor& x) {
        return x * derivative([&](const Tensor& y) { return x + y; }, x, inner);
      };
      const auto product_rule = [&](const Tensor& x) {
        return x * derivative([&](const Tensor& y) { return x * y; }, x, inner);
      };
      expect_close(derivative(sum_rule, tensor(5.0), outer), tensor(1.0));
      expect_close(derivative(product_rule, tensor(5.0), outer), tensor(10.0));
    }
  }
}

TEST_CASE("a tensor that escapes from jvp is a constant afterwards") {
  Tensor escaped;
  jvp([&](const Tensor& x) { return escaped = x * 2; }, tensor(1.0), tensor(1.0));
  expect_equal(jvp([&](const Tensor& x) { return x * escaped; }, tensor(1.0), tensor(1.0)).second, tensor(2.0));
}

TEST_CASE("forward mode keeps nothing") {
  const Tensor x = ones({1 << 14});
  const size_t before = memory::stats().bytes_in_use;
  memory::reset_peak();
  const auto long_chain = [](Tensor y) {
    for (int i = 0; i < 300; ++i) y = sin(y);
    return y;
  };
  jvp(long_chain, x, x);
  CHECK(memory::stats().peak_bytes_in_use - before <= 8 * x.spec().bytes());
  CHECK(memory::stats().bytes_in_use == before);
}

TEST_CASE("a pullback outlives its arguments, and can be called again") {
  const auto [y, pull_back] = vjp([](const Line& l) { return std::pair{l.slope * l.offset, argmax(l.slope)}; },
                                  Line{tensor({1.0, 2.0}), tensor(3.0)});
  expect_equal(y.first, tensor({3.0, 6.0}));
  expect_equal(pull_back(std::pair{tensor({1.0, 0.0}), Tensor()}).slope, tensor({3.0, 0.0}));
  expect_equal(pull_back(std::pair{tensor({1.0, 1.0}), Tensor()}).offset, tensor(3.0));
}

TEST_CASE("a Jacobian has the result's structure and axes, and then the argument's") {
  const Tensor m = tensor({{1.0, 2.0}, {3.0, 4.0}, {5.0, 6.0}});
  const auto f = [&](const Line& l) { return std::pair{matmul(m, l.slope) * l.offset, sum(l.slope)}; };
  for (const DerivativeMode mode : {DerivativeMode::reverse, DerivativeMode::forward}) {
    const auto [first, second] = jacobian(f, {.mode = mode})(Line{tensor({1.0, -1.0}), tensor({2.0})});
    expect_close(first.slope, m * 2);
    expect_close(first.offset, full({3, 1}, -1.0));
    expect_close(second.slope, ones({2}));
    expect_close(second.offset, zeros({1}));
    CHECK(jacobian([](const Tensor& x) { return x * 2; }, {.mode = mode})(zeros({0})).shape() == Shape{0, 0});
  }
}

TEST_CASE("hessian and hvp of Rosenbrock's function") {
  const auto f = [](const Tensor& p) { return square(1 - p[0]) + 100 * square(p[1] - square(p[0])); };
  expect_close(hessian(f)(tensor({1.0, 2.0})), tensor({{402.0, -400.0}, {-400.0, 200.0}}));
  expect_close(hvp(f, tensor({1.0, 2.0}), tensor({1.0, 1.0})), tensor({2.0, -200.0}));
}

TEST_CASE("derivatives under autocast have their sources' dtypes") {
  const Tensor w = tensor({{1.0, 2.0}, {3.0, 4.0}});
  const auto f = [](const Tensor& m) {
    const Autocast autocast(DType::bf16);
    return sum(matmul(m, m));
  };
  expect_close(grad(f)(w), tensor({{7.0, 11.0}, {9.0, 13.0}}));
  expect_close(jvp(f, w, ones({2, 2})).second, tensor(40.0));
  expect_close(vmap(f)(stack({w, w * 2})), tensor({54.0, 216.0}));
}

TEST_CASE("custom_gradient replaces the derivative, in every mode") {
  const auto clipped = custom_gradient([](const Tensor& x, double) { return x * x; },
                                       [](const Tensor& x, double limit, const Tensor&, const Tensor& gradient) {
                                         return gradient * clip(2 * x, -limit, limit);
                                       });
  const auto f = [&](const Tensor& x) { return clipped(x, 3.0); };
  const Tensor x = tensor({1.0, 5.0}), slopes = tensor({2.0, 3.0});
  expect_equal(f(x), tensor({1.0, 25.0}));
  expect_equal(vmap(grad(f))(x), slopes);
  expect_equal(vjp(vmap(f), x).second(ones({2})), slopes);
  expect_equal(vjp(trace(f), x).second(ones({2})), slopes);
  expect_equal(jvp(f, x, ones({2})).second, slopes);
  expect_equal(vmap(hessian(f))(x), tensor({2.0, 0.0}));
}

TEST_CASE("custom_gradient takes several arguments and a forward rule, and has no derivative for what it captures") {
  const Variable scale(tensor(2.0));
  const auto f = custom_gradient(
      [&](const Tensor& a, const Tensor& b) { return (a + b) * scale; },
      [](const Tensor&, const Tensor&, const Tensor&, const Tensor& g) { return std::tuple{g * 10, Tensor()}; },
      [](const Tensor&, const Tensor&, const Tensor&, const auto& t) { return std::get<0>(t) * 7 + std::get<1>(t); });
  const Tensor a = tensor(1.0), b = tensor(4.0);
  GradientTape tape;
  tape.watch(std::tie(a, b));
  expect_equal(stack(tape.gradient(f(a, b), std::vector{a, b})), tensor({10.0, 0.0}));
  expect_equal(jvp([&](const Tensor& x) { return f(x, x); }, a, a).second, tensor(8.0));
  const auto of_scale = [&](const Variable&) { return f(a, b); };
  expect_error([&] { grad(of_scale)(scale); }, {"custom_gradient", "not among its arguments"});
  expect_error([&] { jvp(of_scale, scale, a); }, {"custom_gradient", "not among its arguments"});
}

TEST_CASE("a Variable among custom_gradient's arguments counts once, also where the function reads it") {
  const Variable w(tensor(3.0));
  const auto scaled = custom_gradient([&](const Tensor&, const Tensor& x) { return x * w; },
                                      [](const Tensor& weight, const Tensor& x, const Tensor&, const Tensor& g) {
                                        return std::tuple{g * x, g * weight};
                                      });
  const auto squared = [&](const Variable& v) { return scaled(v, scaled(v, tensor(1.0))); };
  expect_equal(grad(squared)(w), tensor(6.0));
  expect_equal(hessian(squared)(w), tensor(2.0));
}

TEST_CASE("a custom rule runs under the Autocast of its call") {
  const auto times = custom_gradient([](const Tensor& a, const Tensor& b) { return matmul(a, b); },
                                     [](const Tensor& a, const Tensor& b, const Tensor&, const Tensor& g) {
                                       return std::tuple{matmul(g, transpose(b)), matmul(transpose(a), g)};
                                     });
  const auto f = [&](const Tensor& a) {
    const Autocast autocast;
    return sum(times(a, full({2, 2}, 1.5)));
  };
  expect_equal(grad(f)(ones({2, 2})), full({2, 2}, 3.0));
}

TEST_CASE("forward mode differentiates the gradient of a tape that was made outside it") {
  const Tensor x = tensor({0.3, -1.0, 2.0}, DType::f64), direction = tensor({1, 0, 0}, DType::f64);
  const auto f = [&](const Tensor& y) { return sum(sin(layer_norm(y, {3})) * x); };
  const Tensor expected = (grad(f)(x + 1e-6 * direction) - grad(f)(x - 1e-6 * direction)) / 2e-6;
  GradientTape tape;
  const auto slope = [&](const Tensor& y) {
    tape.watch(y);
    return tape.gradient(f(y), y);
  };
  expect_close(jvp(slope, x, direction).second, expected, Tolerance{1e-6, 1e-8});
}

TEST_CASE("check_gradients finds a wrong rule, and says which") {
  const auto cube = [](const Tensor& x) { return x * x * x; };
  const auto right = [](const Tensor& x, const Tensor&, const Tensor& d) { return d * 3 * x * x; };
  const auto wrong = [](const Tensor& x, const Tensor&, const Tensor& d) { return d * 3.001 * x * x; };
  const auto shallow = [](const Tensor& x, const Tensor&, const Tensor& d) { return d * 3 * x * stop_gradient(x); };
  const Tensor x = tensor({0.5, 2.0}, DType::f64);
  check_gradients(custom_gradient(cube, right), x, {.order = 3});
  check_gradients(custom_gradient(cube, shallow), x, {.order = 1});
  check_gradients([&](const Tensor& y) { return cube(dropout(y, 0.5)); }, random::normal({16}));
  expect_error([&] { check_gradients(custom_gradient(cube, wrong, right), x); },
               {"the reverse derivative gives", "f64[2]"});
  expect_error([&] { check_gradients(custom_gradient(cube, right, wrong), x); }, {"the forward derivative gives"});
  expect_error([&] { check_gradients(custom_gradient(cube, shallow), x); }, {"derivative of the reverse derivative"});
  expect_error([&] { check_gradients([](const Tensor& y) { return sqrt(-y); }, x); }, {"nan"});
  expect_error([&] { check_gradients(cube, x.astype(DType::bf16)); }, {"too coarse"});
}

TEST_CASE("an unsigned tensor has no derivative, but may be a constant or a further result") {
  for (const DType dtype : {DType::u16, DType::u32, DType::u64}) {
    const Tensor counts = tensor({3, 40'000}, dtype), x = tensor({0.5, 2.0}, DType::f64);
    const auto f = [&](const Tensor& y) { return std::pair{sum(y * counts), counts}; };
    expect_equal(grad(f)(x).first, tensor({3.0, 40'000.0}, DType::f64));
    check_gradients(f, x, {.order = 1});
    expect_error([&] { check_gradients(f, counts); }, {"check_gradients", format_as(dtype), "not floating-point"});
  }
}

TEST_CASE("a transform that is misused says how, and the next call works") {
  const auto twice = [](const Tensor& x) { return x * 2; };
  const auto misshapen = custom_gradient(twice, [](const Tensor&, const Tensor&, const Tensor&) { return ones({5}); });
  expect_error([&] { grad(twice)(ones({2})); }, {"grad", "f32[2]", "one floating-point number"});
  expect_error([&] { grad(twice)(tensor(1)); }, {"grad", "i64[]", "not floating-point"});
  expect_error([&] { jvp(twice, ones({2}), ones({3})); }, {"jvp", "tangent 0 is f32[3]", "f32[2]"});
  expect_error([&] { vjp(twice, ones({2})).second(ones({2}, DType::f64)); }, {"vjp", "f64[2]"});
  expect_error([&] { jacobian([](const Tensor& x) { return x > 0; })(ones({2})); }, {"jacobian", "bool[2]"});
  expect_error([&] { grad(misshapen)(tensor(1.0)); }, {"custom_gradient", "gradient 0 is f32[5]"});
  expect_error([&] { vmap(hessian([](const Tensor& x) { return x + ones({7}); }))(ones({3, 2})); },
               {"f32[2]", "f32[7]"});
  CHECK_FALSE(Interceptor::any_active());
}

}  // namespace
}  // namespace reel::testing
