// Every decomposition of matrices with a deficient rank or repeated values, on both sides of each change of algorithm.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <map>

#include "reel/reel.h"
#include "tests/support/expect.h"
#include "tests/support/values.h"

namespace reel::testing {
namespace {

Tensor identity(int64_t n) { return eye(n, DType::f64); }
Tensor noise(int64_t m, int64_t n) { return random::normal({m, n}, DType::f64); }
Tensor first_columns(const Tensor& a, int64_t count) { return slice(a, -1, Slice(0, count)); }

void expect_same(const Tensor& actual, const Tensor& expected) {
  CHECK(max(abs(actual - expected)).item<double>() <= 1e-12 * max(abs(expected)).item<double>());
}

void expect_orthonormal(const Tensor& columns) {
  expect_same(matmul(transpose(columns), columns), identity(columns.shape()[1]));
}

struct Known {
  Tensor a;
  int64_t rank;
};

// They are symmetric if they are square.
std::map<std::string, Known> awkward_matrices(int64_t m, int64_t n) {
  random::seed(m + n);
  const Tensor i = expand_dims(arange(m), 1), j = arange(n), low = noise(std::max(m, n), 2);
  const Tensor diagonal = (i == j).astype(DType::f64);
  return {{"zeros", {zeros({m, n}, DType::f64), 0}},
          {"ones", {ones({m, n}, DType::f64), 1}},
          {"huge", {full({m, n}, 49e200, DType::f64), 1}},
          {"tiny", {full({m, n}, 1e-200, DType::f64), 1}},
          {"chessboard", {remainder(i + j, 2).astype(DType::f64), 2}},
          {"sums", {(i + j).astype(DType::f64), 2}},
          {"blocks", {(remainder(i, 3) == remainder(j, 3)).astype(DType::f64), 3}},
          {"product", {matmul(low[Slice(0, m)], transpose(low[Slice(0, n)])), 2}},
          {"identity", {diagonal, std::min(m, n)}},
          {"identity and ones", {diagonal + 1, std::min(m, n)}}};
}

void check_svd(const Tensor& a) {
  for (const bool full_matrices : {false, true}) {
    const auto [u, s, vh] = linalg::svd(a, {full_matrices});
    expect_orthonormal(u);
    expect_orthonormal(transpose(vh));
    expect_same(matmul(first_columns(u, s.size()) * s, vh[Slice(0, s.size())]), a);
    expect_same(linalg::svdvals(a), s);
    CHECK(all(s[Slice(0, -1)] >= s[Slice(1, {})]).item<bool>());
  }
}

void check_qr(const Tensor& a) {
  for (const bool complete : {false, true}) {
    const auto [q, r] = linalg::qr(a, {complete});
    expect_orthonormal(q);
    expect_same(matmul(q, r), a);
    expect_same(r, triu(r));
    CHECK(all(linalg::diagonal(r) >= 0).item<bool>());
  }
}

void check_eigh(const Tensor& a) {
  const auto [values, vectors] = linalg::eigh(tril(a));
  expect_orthonormal(vectors);
  expect_same(matmul(vectors * values, transpose(vectors)), a);
  expect_same(linalg::eigvalsh(a), values);
  CHECK(all(values[Slice(0, -1)] <= values[Slice(1, {})]).item<bool>());
}

// Penrose's four conditions; and the shortest solution, which lies in the span of the rows.
void check_pseudoinverse(const Tensor& a) {
  const Tensor x = linalg::pinv(a), left = matmul(x, a), right = matmul(a, x);
  expect_same(matmul(a, left), a);
  expect_same(matmul(left, x), x);
  expect_same(left, transpose(left));
  expect_same(right, transpose(right));
  const Tensor shortest = sign(max(abs(a))) * a[0] / maximum(max(abs(a)), 1e-300);
  expect_same(linalg::lstsq(a, matmul(a, shortest)), shortest);
}

TEST_CASE("linalg: decompositions at a deficient rank and at repeated values") {
  const auto [m, n] = GENERATE(table<int64_t, int64_t>(
      {{3, 3}, {7, 7}, {8, 8}, {31, 31}, {34, 34}, {67, 67}, {79, 79}, {104, 104}, {130, 5}, {90, 33}, {20, 45}}));
  for (const auto& [name, known] : awkward_matrices(m, n)) {
    CAPTURE(name, m, n);
    check_svd(known.a);
    check_qr(known.a);
    if (m == n) check_eigh(known.a);
    check_pseudoinverse(known.a);
    CHECK(linalg::matrix_rank(known.a).item<int64_t>() == known.rank);
  }
}

TEST_CASE("linalg: the top singular vector of a matrix of ones has its gradient") {
  constexpr int64_t n = 67;
  random::seed(0);
  const Tensor w = noise(n, 1);
  const auto f = [&](const Tensor& a) { return sum(w * first_columns(linalg::svd(a).u, 1)); };
  // To first order u moves by (I - u uᵀ) da v / s, where s is n, and every element of u and v is 1 / sqrt(n).
  expect_same(grad(f)(ones({n, n}, DType::f64)), broadcast_to((w - mean(w)) / (n * std::sqrt(n)), {n, n}));
}

TEST_CASE("linalg: elimination keeps its conventions at every size") {
  const int64_t n = GENERATE(5, 31, 32, 48, 56, 70);
  CAPTURE(n);
  random::seed(n);
  const Tensor all_ones = ones({n, n}, DType::f64), definite = identity(n) + all_ones, x = noise(n, 9);
  const Tensor lower = linalg::cholesky(where(tril(all_ones) > 0, definite, NAN));
  expect_same(matmul(lower, transpose(lower)), definite);
  expect_same(linalg::solve_triangular(lower, matmul(lower, x)), x);
  expect_same(linalg::solve_triangular(transpose(lower), matmul(transpose(lower), x), {.upper = true}), x);
  expect_same(linalg::solve_triangular(lower, matmul(tril(lower, -1), x) + x, {.unit_diagonal = true}), x);

  // Moving the first row to the end takes n - 1 exchanges.
  const Tensor rotated = concat({definite[Slice(1, {})], definite[Slice(0, 1)]});
  const auto size = static_cast<double>(n);
  expect_same(linalg::solve(rotated, matmul(rotated, x)), x);
  expect_same(linalg::det(rotated), f64(n % 2 == 1 ? size + 1 : -size - 1));
  expect_close(linalg::slogdet(rotated * 0x1p-1030).logabsdet, f64(std::log(size + 1) - size * 1030 * std::log(2)),
               Tolerance{1e-12});

  expect_equal(linalg::det(all_ones), f64(0));
  expect_error([&] { linalg::inv(all_ones); }, {"inv", "singular"});
  expect_error([&] { linalg::cholesky(stack({definite, all_ones})); }, {"matrix 1", "not positive definite"});
}

TEST_CASE("linalg: QR keeps columns of very different scales") {
  expect_close(linalg::qr(f64({{1, 0}, {0, 3e-200}, {0, 4e-200}})).q, f64({{1, 0}, {0, 0.6}, {0, 0.8}}));
}

}  // namespace
}  // namespace reel::testing
