// The derivatives of decompositions where values are equal up to rounding. They are right, or else NaN.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "reel/reel.h"
#include "tests/support/expect.h"
#include "tests/support/values.h"

namespace reel::testing {
namespace {

using Function = std::function<Tensor(const Tensor&)>;

Tensor noise(int64_t m, int64_t n) { return random::normal({m, n}, DType::f64); }
Tensor orthonormal(int64_t m, int64_t n) { return linalg::qr(noise(m, n)).q; }
Tensor symmetric(const Tensor& a) { return (a + transpose(a)) / 2; }
Tensor projector(const Tensor& vectors) { return matmul(vectors, transpose(vectors)); }
bool has_nan(const Tensor& x) { return any(isnan(x)).item<bool>(); }

Tensor symmetric_with(const Tensor& values) {
  const Tensor q = orthonormal(values.size(), values.size());
  return symmetric(matmul(q * values, transpose(q)));
}

Tensor gradient(const Function& f, const Tensor& a, const Tensor& w) {
  return grad([&](const Tensor& x) { return sum(w.astype(x.dtype()) * f(x)); })(a);
}

Tensor tangent(const Function& f, const Tensor& a, const Tensor& direction) {
  const auto [value, change] = jvp(f, a, direction.astype(a.dtype()));
  return change;
}

Tensor difference(const Function& f, const Tensor& a, const Tensor& direction) {
  constexpr double step = 1e-5;
  return (f(a + step * direction) - f(a - step * direction)) / (2 * step);
}

// In both modes and in both dtypes, beside central differences in f64.
struct Derivatives {
  Derivatives(const Function& f, const Tensor& a) {
    const Tensor any_direction = noise(a.shape()[0], a.shape()[1]);
    const Tensor direction = a.shape()[0] == a.shape()[1] ? symmetric(any_direction) : any_direction;
    const Tensor change = difference(f, a, direction), w = random::normal(change.shape(), DType::f64);
    expected = sum(w * change).item<double>();
    scale = (linalg::norm(change) * linalg::norm(w)).item<double>();
    for (const DType dtype : {DType::f64, DType::f32}) {
      reverse.push_back(sum(gradient(f, a.astype(dtype), w) * direction).item<double>());
      forward.push_back(sum(tangent(f, a.astype(dtype), direction) * w).item<double>());
    }
  }

  void expect_right(const std::vector<double>& found, bool may_be_nan = false) const {
    for (size_t i = 0; i < found.size(); ++i) {
      CAPTURE(i, found[i], expected);
      CHECK((std::abs(found[i] - expected) <= (i == 0 ? 1e-7 : 1e-4) * scale || (may_be_nan && std::isnan(found[i]))));
    }
  }
  void expect_right_or_nan(const std::vector<double>& found) const { expect_right(found, true); }

  double expected, scale;
  std::vector<double> reverse, forward;
};

Tensor polar_factor(const Tensor& a) {
  const auto [u, s, vh] = linalg::svd(a, {.full_matrices = false});
  return matmul(u, vh);
}

Function of_eigenvalues(const Function& f) {
  return [f](const Tensor& a) {
    const auto [values, vectors] = linalg::eigh(a);
    return matmul(vectors * f(values), transpose(vectors));
  };
}

TEST_CASE("linalg: the polar factor has its gradient at equal singular values") {
  const auto [m, n] = GENERATE(table<int64_t, int64_t>({{2, 2}, {3, 3}, {7, 4}, {4, 7}, {20, 20}}));
  for (const double spread : {0.0, 1e-15, 1e-13, 1e-7, 1e-5}) {
    CAPTURE(m, n, spread);
    random::seed(m);
    const Tensor a = 3 * (m < n ? transpose(orthonormal(n, m)) : orthonormal(m, n)) + spread * noise(m, n);
    const Derivatives derivatives(polar_factor, a);
    derivatives.expect_right(derivatives.reverse);
    if (spread < 1e-12) derivatives.expect_right_or_nan(derivatives.forward);
  }
}

TEST_CASE("linalg: that gradient is the same traced, batched, and at the identity itself") {
  random::seed(0);
  const Tensor w = noise(3, 3), q = orthonormal(3, 3), expected = (w - matmul(matmul(q, transpose(w)), q)) / 2;
  const auto slope = [&](const Tensor& a) { return gradient(polar_factor, a, w); };
  expect_close(trace(slope)(q), expected);
  expect_close(gradient(trace(polar_factor), q, w), expected);
  expect_close(vmap(slope)(stack({q, eye(3, DType::f64)})), stack({expected, (w - transpose(w)) / 2}));
}

TEST_CASE("linalg: a projector on repeated values has its gradient") {
  random::seed(GENERATE(1, 2, 3));
  const Tensor a = symmetric_with(f64({0, 0, 2, 2, 2, 5}));
  for (const Function& f : std::vector<Function>{
           [](const Tensor& x) { return projector(slice(linalg::eigh(x).eigenvectors, 1, Slice(2, 5))); },
           [](const Tensor& x) { return projector(slice(linalg::svd(x).u, 1, Slice(1, 4))); },
           [](const Tensor& x) { return projector(slice(linalg::svd(x).u, 1, Slice(4, {}))); }}) {
    const Derivatives derivatives(f, a);
    derivatives.expect_right(derivatives.reverse);
    derivatives.expect_right_or_nan(derivatives.forward);
  }
}

TEST_CASE("linalg: ties among other values leave the derivatives alone") {
  random::seed(4);
  const Function top = [](const Tensor& x) {
    const auto [values, vectors] = linalg::eigh(x);
    return vectors[{Slice(), -1}] * values[-1] / sum(values);
  };
  const Function pseudoinverse = [](const Tensor& x) { return linalg::pinv(x); };
  const Function nuclear = [](const Tensor& x) { return linalg::matrix_norm(x, {.ord = linalg::nuclear}); };
  for (const Tensor& a : {symmetric_with(f64({1, 1, 1, 4})), eye(4, DType::f64) * f64({1, 1, 1, 4})}) {
    for (const Function& f : {top, pseudoinverse, nuclear}) {
      const Derivatives derivatives(f, a);
      derivatives.expect_right(derivatives.reverse);
      derivatives.expect_right(derivatives.forward);
    }
  }
}

TEST_CASE("linalg: a function of the values and the vectors has no wrong derivative at a tie") {
  random::seed(GENERATE(5, 6, 7));
  const Function rebuilt = [](const Tensor& x) {
    const auto [u, s, vh] = linalg::svd(x, {.full_matrices = false});
    return matmul(u * s, vh);
  };
  const Function exponential = of_eigenvalues([](const Tensor& x) { return exp(x); });
  const Function shifted = of_eigenvalues([](const Tensor& x) { return x - 1; });
  for (const Tensor& a : {symmetric_with(f64({1, 1, 1, 1})), symmetric_with(f64({0, 0, 0, 2})), eye(4, DType::f64),
                          eye(4, DType::f64) * f64({0, 1, 1, 2})}) {
    for (const Function& f : {rebuilt, exponential, shifted}) {
      const Derivatives derivatives(f, a);
      derivatives.expect_right_or_nan(derivatives.reverse);
      derivatives.expect_right_or_nan(derivatives.forward);
    }
  }
  const Derivatives tall(rebuilt, f64({{1, 0}, {0, 0}, {0, 0}}));
  tall.expect_right_or_nan(tall.reverse);
  tall.expect_right_or_nan(tall.forward);
  CHECK(has_nan(gradient(shifted, eye(3, DType::f64), ones({3, 3}))));
}

TEST_CASE("linalg: one vector of a repeated value has NaN for its derivatives") {
  random::seed(8);
  const Function first = [](const Tensor& x) { return linalg::eigh(x).eigenvectors[{Slice(), 0}]; };
  for (const Tensor& values : {f64({1, 1, 2}), f64({0, 0, 2})}) {
    const Tensor a = symmetric_with(values);
    CHECK(has_nan(gradient(first, a, noise(1, 3))));
    CHECK(has_nan(tangent(first, a, noise(3, 3))));
  }
  CHECK(has_nan(gradient([](const Tensor& x) { return linalg::svd(x).u; }, eye(3), ones({3, 3}))));
}

TEST_CASE("linalg: a second derivative of the values alone is not wrong at a tie") {
  random::seed(9);
  const Function slope = grad([](const Tensor& x) { return sum(square(linalg::svdvals(x))); });
  const Derivatives derivatives(slope, orthonormal(3, 3));
  derivatives.expect_right_or_nan(derivatives.reverse);
  derivatives.expect_right_or_nan(derivatives.forward);
}

TEST_CASE("linalg: a graph, which cannot look for ties beforehand, has the same derivatives at distinct values") {
  random::seed(14);
  const Tensor a = noise(6, 4), w = noise(6, 4);
  const Function of_both = [](const Tensor& x) {
    const auto [u, s, vh] = linalg::svd(x, {.full_matrices = false});
    return matmul(u * sqrt(s), vh);
  };
  for (const Function& f : {of_both, Function(polar_factor)}) {
    check_gradients(f, a);
    const auto in_both_modes = [&](const Tensor& x) { return stack({gradient(f, x, w), tangent(f, x, w)}); };
    expect_close(trace(in_both_modes)(a), in_both_modes(a));
  }
}

TEST_CASE("linalg: small values that are distinct are no tie") {
  random::seed(10);
  const Tensor values = f64({1e-9, 3e-9, 1}), roots = sqrt(values), w = symmetric(noise(3, 3));
  const Tensor a = (eye(3, DType::f64) * values).astype(DType::f32);
  // Daleckii and Krein's formula, for the square root of a diagonal matrix.
  expect_close(gradient(of_eigenvalues([](const Tensor& x) { return sqrt(x); }), a, w),
               (w / (roots + expand_dims(roots, 1))).astype(DType::f32), Tolerance{1e-4});
}

TEST_CASE("linalg: QR has no wrong derivative where a column depends on those before it") {
  random::seed(GENERATE(11, 12, 13));
  const Tensor x = noise(5, 1), y = noise(5, 1), a = concat({x, 0.3 * x, y}, 1);
  const Derivatives rebuilt(
      [](const Tensor& at) {
        const auto [q, r] = linalg::qr(at);
        return matmul(q, r);
      },
      a);
  rebuilt.expect_right_or_nan(rebuilt.reverse);
  rebuilt.expect_right_or_nan(rebuilt.forward);
}

}  // namespace
}  // namespace reel::testing
