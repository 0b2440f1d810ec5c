// Linear algebra at its edges: bad arguments, singular and non-finite matrices, repeated values and extreme scales.
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "reel/reel.h"
#include "tests/support/expect.h"
#include "tests/support/values.h"

#define EXPECT_ERROR(expression, ...) expect_error([&] { static_cast<void>(expression); }, {__VA_ARGS__})

namespace reel::testing {
namespace {

Tensor identity(int64_t n) { return (expand_dims(arange(n), 1) == arange(n)).astype(DType::f64); }
Tensor gram(const Tensor& a) { return matmul(matrix_transpose(a), a); }

// The gradient of the sum of what `f` gives.
Tensor slope(const std::function<Tensor(const Tensor&)>& f, const Tensor& x) {
  return grad([&](const Tensor& at) { return sum(f(at)); })(x);
}

TEST_CASE("linalg: errors of shapes and options") {
  const Tensor wide = ones({2, 3}), square = ones({2, 2});
  EXPECT_ERROR(linalg::inv(wide), "inv", "f32[2, 3]", "not square");
  EXPECT_ERROR(linalg::slogdet(wide), "slogdet", "f32[2, 3]");
  EXPECT_ERROR(linalg::svd(ones({3})), "svd", "f32[3]", "2 axes");
  EXPECT_ERROR(linalg::solve(square, ones({3})), "solve", "f32[2, 2]", "f32[3]");
  EXPECT_ERROR(linalg::lstsq(ones({4, 2, 3}), ones({5, 2, 1})), "lstsq", "f32[4, 2, 3]", "broadcast");
  EXPECT_ERROR(linalg::pinv(wide, {.rtol = -1}), "pinv", "rtol");
  EXPECT_ERROR(linalg::matrix_norm(wide, {.ord = 3}), "matrix_norm", "order 3");
  EXPECT_ERROR(linalg::vector_norm(wide, {.axes = 2}), "vector_norm", "axis 2");
  EXPECT_ERROR(linalg::vector_norm(ones({0}), {.ord = -INFINITY}), "vector_norm", "none");
  EXPECT_ERROR(linalg::norm(ones({3}), {.ord = linalg::nuclear}), "norm", "2 axes");
  EXPECT_ERROR(linalg::norm(ones({1, 1, 1}), {.ord = 1}), "norm", "1 or 2 axes");
  EXPECT_ERROR(linalg::cross(wide, square), "cross", "f32[2, 2]", "size 3");
  EXPECT_ERROR(linalg::outer(wide, wide), "outer", "vectors");
}

TEST_CASE("linalg: a refusal names the function and the first bad matrix") {
  const Tensor good = f64({{2, 1}, {1, 2}}), bad = f64({{1, 2}, {2, 4}}), b = f64({1, 1});
  const Tensor batch = reshape(stack({good, good, good, bad, good, bad}), {2, 3, 2, 2});
  EXPECT_ERROR(linalg::solve(batch, b), "solve: matrix 3 of the batch of 6 is singular");
  EXPECT_ERROR(linalg::cholesky(batch), "cholesky: matrix 3 of the batch of 6 is not positive definite");
  EXPECT_ERROR(linalg::inv(bad), "inv: the matrix is singular");
  EXPECT_ERROR(linalg::cholesky(-good), "cholesky: the matrix is not positive definite");
  EXPECT_ERROR(linalg::matrix_power(bad, -2), "matrix_power", "singular");
  EXPECT_ERROR(linalg::solve_triangular(bad - 1, b), "solve_triangular", "singular");
  expect_equal(linalg::solve_triangular(bad - 1, b, {.unit_diagonal = true}), f64({1, 0}));

  const auto inverse = trace([](const Tensor& a) { return linalg::inv(a); });
  for (int call = 0; call < 3; ++call) {
    expect_close(inverse(good), f64({{2, -1}, {-1, 2}}) / 3);
    EXPECT_ERROR(inverse(bad), "inv: the matrix is singular");
  }
}

TEST_CASE("linalg: the determinant has every derivative at every rank") {
  const Tensor singular = f64({{1, 2, 3}, {2, 4, 6}, {1, 0, 1}});
  expect_equal(linalg::det(singular), f64(0));
  expect_equal(linalg::slogdet(singular).sign, f64(0));
  expect_equal(linalg::slogdet(singular).logabsdet, f64(-INFINITY));
  expect_close(slope(linalg::det, singular), f64({{4, 4, -4}, {-2, -2, 2}, {0, 0, 0}}));
  for (const Tensor& a : {singular, ones_like(singular), zeros_like(singular), identity(3)}) {
    check_gradients([](const Tensor& x) { return slope(linalg::det, x); }, a);
  }
}

TEST_CASE("linalg: a matrix that is not finite spoils its own results, and no others") {
  const Tensor good = f64({{2, 1}, {1, 3}});
  const auto everything = [](const Tensor& a) {
    return tree::leaves(std::tuple{linalg::inv(a), linalg::det(a), slope(linalg::det, a), linalg::slogdet(a),
                                   linalg::qr(a), linalg::eigh(a), linalg::svd(a), linalg::pinv(a)});
  };
  const std::vector<Tensor> expected = everything(good);
  for (const double value : {double{NAN}, HUGE_VAL}) {
    const Tensor batch = stack({good, f64({{1, 0}, {value, 1}})});
    const std::vector<Tensor> results = everything(batch);
    for (size_t i = 0; i < results.size(); ++i) {
      INFO("result " << i << " with " << value);
      expect_close(results[i][0], expected[i]);
      CHECK(all_nan(results[i][1]));
    }
    EXPECT_ERROR(linalg::cholesky(batch), "cholesky: matrix 1", "not finite");
    EXPECT_ERROR(linalg::matrix_rank(batch), "matrix_rank", "matrix 1", "not finite");
  }
  CHECK(all_nan(linalg::solve_triangular(f64({{1, 0}, {NAN, 1}}), f64({0, 0}))[1]));
  for (const double ord : {0.0, 1.0, 2.0, -3.0, HUGE_VAL}) CHECK(all_nan(linalg::vector_norm(f64({0, NAN}), {ord})));
}

TEST_CASE("linalg: one triangle is read, and the gradient is symmetric") {
  const Tensor lower = f64({{4, NAN}, {2, 10}}), upper = transpose(lower), factor = f64({{2, 0}, {1, 3}});
  expect_equal(linalg::cholesky(lower), factor);
  expect_equal(linalg::cholesky(upper, {.upper = true}), transpose(factor));
  expect_close(linalg::eigvalsh(upper, {.upper = true}), f64({7 - std::sqrt(13), 7 + std::sqrt(13)}));
  expect_close(linalg::solve_triangular(lower, f64({4, 12})), f64({1, 1}));
  const auto half_log_det = [](const Tensor& a) { return log(linalg::diagonal(linalg::cholesky(a))); };
  expect_close(slope(half_log_det, lower), f64({{10, -2}, {-2, 4}}) / 72);
}

TEST_CASE("linalg: signs do not hang on rounding") {
  const Tensor a = f64({{2, -1}, {-1, 2}});
  expect_close(linalg::eigh(a).eigenvectors, f64({{1, 1}, {1, -1}}) / std::sqrt(2));
  expect_close(linalg::svd(-a).u, f64({{1, 1}, {-1, 1}}) / std::sqrt(2));
  expect_close(linalg::qr(f64({{-3}, {4}}), {.complete = true}).q, f64({{-0.6, 0.8}, {0.8, 0.6}}));
}

TEST_CASE("linalg: gradients at repeated values") {
  const Tensor a = 2 * identity(3);
  const auto traced_eigh = trace([](const Tensor& x) { return linalg::eigh(x); });
  expect_close(slope([](const Tensor& x) { return square(linalg::eigvalsh(x)); }, a), 2 * a);
  expect_close(slope([&](const Tensor& x) { return square(traced_eigh(x).eigenvalues); }, a), 2 * a);
  expect_close(slope([](const Tensor& x) { return square(linalg::svd(x).s); }, a), 2 * a);
  expect_close(slope([](const Tensor& x) { return square(linalg::svdvals(x)); }, a * 0), a * 0);
  check_gradients([](const Tensor& x) { return linalg::pinv(x); }, a);

  // The vectors have no derivative there, and do not pretend to.
  CHECK(!all(isfinite(slope([](const Tensor& x) { return linalg::eigh(x).eigenvectors; }, a))).item<bool>());
}

TEST_CASE("linalg: least squares at a deficient rank") {
  const Tensor a = f64({{1, 1}, {1, 1}, {0, 0}});
  expect_close(linalg::lstsq(a, f64({1, 3, 7})), f64({1, 1}));
  expect_equal(linalg::pinv(a * 0), transpose(a) * 0);
  expect_equal(linalg::matrix_rank(stack({a, a * 0})), tensor({1, 0}));
  expect_equal(linalg::matrix_rank(f64({{1, 0}, {0, 1e-3}}), {.rtol = 1e-2}), tensor(1));

  random::seed(1);
  const Tensor large = matmul(random::normal({140, 9}, DType::f64), random::normal({9, 40}, DType::f64));
  const auto [u, s, vh] = linalg::svd(large);
  expect_close(gram(u), identity(140));
  expect_close(matmul(u[{Slice(), Slice(0, 40)}] * s, vh), large);
  expect_equal(linalg::matrix_rank(large), tensor(9));
  expect_close(matmul(large, linalg::lstsq(large, large)), large);
}

TEST_CASE("linalg: extreme scales") {
  for (const double scale : {1e-30, 1e30}) {
    const Tensor x = tensor({3.0, -4.0}) * scale;
    expect_close(linalg::norm(x) / scale, tensor(5.0));
    expect_close(linalg::vector_norm(x, {.ord = -2}) / scale, tensor(2.4));
    expect_close(slope([](const Tensor& at) { return linalg::norm(at); }, x), tensor({0.6, -0.8}));
  }
  for (const double ord : {2.0, 3.0, 0.5}) {
    expect_equal(slope([&](const Tensor& x) { return linalg::vector_norm(x, {ord}); }, zeros({2})), zeros({2}));
  }
  expect_equal(linalg::norm(tensor({5.0, 12.0})), tensor(13.0));
  expect_equal(linalg::norm(tensor({INFINITY, 1.0})), tensor(INFINITY));
  expect_close(linalg::det(identity(4) * f64({1e200, -1e200, 1e-200, 1e-200})), f64(-1));
  expect_close(linalg::qr(f64({{3e-200}, {4e-200}})).r * 1e200, f64({{5}}));
}

TEST_CASE("linalg: dtypes, Autocast and empty matrices") {
  const Tensor a = tensor({{1, 1}, {1, 0}});
  expect_equal(linalg::matrix_power(a, 10), tensor({{89, 55}, {55, 34}}));
  expect_equal(linalg::matrix_power(a, 0), tensor({{1, 0}, {0, 1}}));
  expect_equal(linalg::trace(a, 5), tensor(0));
  expect_equal(linalg::vector_norm(a, {.ord = 0}), tensor(3.0));
  expect_equal(linalg::inv(a.astype(DType::bf16)), tensor({{0, 1}, {1, -1}}, DType::bf16));
  expect_equal(linalg::solve(a, f64({3, 1})), f64({1, 2}));
  {
    const Autocast autocast;
    expect_close(linalg::lstsq(a, tensor({3.001, 1.001})), tensor({1.001, 2.0}));
  }
  const Tensor none = zeros({2, 0}, DType::f64);
  expect_equal(linalg::svd(none).u, identity(2));
  expect_equal(linalg::svd(transpose(none)).vh, identity(2));
  expect_equal(linalg::qr(none, {.complete = true}).q, identity(2));
  expect_equal(linalg::lstsq(transpose(none), zeros({0})), f64({0, 0}));
  expect_equal(linalg::matrix_rank(none), tensor(0));
  expect_equal(linalg::matrix_norm(none, {.ord = 2}), f64(0));
  expect_equal(linalg::vector_norm(none, {.axes = 1}), f64({0, 0}));
}

TEST_CASE("linalg: a graph with eigenvalues is right in every call") {
  const auto f = trace([](const Tensor& a) { return linalg::eigvalsh(a) + linalg::svdvals(a); });
  for (const double x : {2.0, 3.0, 4.0}) expect_close(f(f64({{x, 1}, {1, x}})), f64({2 * x, 2 * x}));
}

TEST_CASE("a line is fitted to many f32 points") {
  const Tensor t = linspace(0, 1000, 10000);
  expect_close(linalg::lstsq(stack({ones_like(t), t}, 1), 3 + 2 * t), tensor({3.0, 2.0}), Tolerance{1e-3, 0});
}

TEST_CASE("a triangular system is solved in either layout, for few right sides and for many") {
  const Tensor full_matrix = random::uniform({2, 9, 9}) + 4 * eye(9);
  for (const Tensor& a : {full_matrix, linalg::matrix_transpose(full_matrix)}) {
    for (const int64_t columns : {1, 3, 6}) {
      const Tensor x = random::uniform({2, 9, columns});
      const Tolerance close{1e-4, 1e-4};
      expect_close(linalg::solve_triangular(a, matmul(tril(a), x)), x, close);
      expect_close(linalg::solve_triangular(a, matmul(triu(a), x), {.upper = true}), x, close);
      expect_close(linalg::solve_triangular(a, matmul(tril(a, -1), x) + x, {.unit_diagonal = true}), x, close);
    }
  }
}

}  // namespace
}  // namespace reel::testing
