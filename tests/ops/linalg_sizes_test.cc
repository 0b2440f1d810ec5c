// The kernels of linear algebra for large matrices, and for large batches of small ones. Each result is checked by the
// equation that defines it.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "reel/reel.h"
#include "tests/ops/instruction_sets.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

Tensor flipped(const Tensor& a) { return matrix_transpose(a); }

// Its elements are about 1 at most, and it is well conditioned.
Tensor definite(const Shape& shape, DType dtype) {
  const Tensor x = random::normal(shape, DType::f64);
  return ((matmul(x, flipped(x)) / shape[-1] + eye(shape[-1], DType::f64)) / 2).astype(dtype);
}

void expect_residual(const Tensor& left, const Tensor& right, const Tensor& expected) {
  const double bound = 200 * finfo(expected.dtype()).eps * max(abs(expected)).item<double>();
  expect_close(matmul(left.astype(DType::f64), right.astype(DType::f64)), expected.astype(DType::f64),
               Tolerance{0, bound});
}

void expect_factors(const Tensor& a, const Tensor& b) {
  const Tensor lower = linalg::cholesky(a + triu(full_like(a, NAN), 1));
  expect_equal(lower, tril(lower));
  expect_residual(lower, flipped(lower), a);
  expect_residual(lower, linalg::solve_triangular(lower, b), b);
  expect_residual(flipped(lower), linalg::solve_triangular(flipped(lower), b, {.upper = true}), b);
  const Tensor shuffled = take(a, random::permutation(a.shape()[-1]), -2);
  expect_residual(shuffled, linalg::solve(shuffled, b), b);
  expect_close(linalg::slogdet(shuffled).logabsdet, 2 * sum(log(linalg::diagonal(lower)), -1), Tolerance{1e-4, 1e-4});
}

TEST_CASE("the factors and the solutions of large matrices are right") {
  random::seed(1);
  const DType dtype = GENERATE(DType::f64, DType::f32);
  const int64_t n = GENERATE(97, 150, 421);
  CAPTURE(n, format_as(dtype));
  const Tensor a = definite({n, n}, dtype);
  expect_factors(a, random::normal({n, 200}, dtype));

  const Tensor tall = random::normal({n + 30, n}, dtype);
  const auto [q, r] = linalg::qr(tall, {.complete = true});
  expect_equal(r, triu(r));
  expect_residual(q, r, tall);
  expect_residual(flipped(q), q, eye(n + 30, dtype));
  if (n > 200) return;
  const auto [values, vectors] = linalg::eigh(a);
  expect_residual(vectors * values, flipped(vectors), a);
  const auto [u, s, vh] = linalg::svd(tall, {.full_matrices = false});
  expect_residual(u * s, vh, tall);
}

TEST_CASE("triangular systems are solved in every layout, with a subnormal pivot too") {
  random::seed(7);
  const DType dtype = GENERATE(DType::f64, DType::f32);
  const int64_t n = GENERATE(3, 47, 66), columns = GENERATE(5, 70);
  const Tensor a = definite({2, n, n}, dtype), b = random::normal({2, n, columns}, dtype);
  for_each_instruction_set([&] {
    for (const Tensor& sides : {b, flipped(contiguous(flipped(b)))}) {
      expect_residual(tril(a), linalg::solve_triangular(a, sides), b);
      expect_residual(triu(a[0], 1) + eye(n, dtype),
                      linalg::solve_triangular(a[0], sides, {.upper = true, .unit_diagonal = true}), b);
    }
    const double tiny = finfo(dtype).smallest_normal / 16;
    expect_equal(linalg::solve_triangular(eye(n, dtype) * tiny, full_like(b, 2 * tiny)), full_like(b, 2));
  });
}

TEST_CASE("the gradient of a large determinant is its cofactors, if it is singular too") {
  random::seed(8);
  const DType dtype = GENERATE(DType::f64, DType::f32);
  const int64_t n = GENERATE(20, 200);
  const Tensor a = take(definite({n, n}, dtype), random::permutation(n), 0);
  const auto cofactors = grad([](const Tensor& x) { return linalg::det(x); });
  expect_residual(flipped(cofactors(a)), a, linalg::det(a) * eye(n, dtype));

  // The cofactors of a row do not depend on that row.
  const Tensor expected = cofactors(a)[3];
  expect_close(cofactors(at(a, 3).set(0))[3], expected,
               Tolerance{0, 1000 * finfo(dtype).eps * max(abs(expected)).item<double>()});
}

TEST_CASE("the factors of a large matrix do not depend on the number of threads") {
  const Tensor a = definite({450, 450}, DType::f64);
  const auto factors = [&](int threads) {
    const int before = thread_count();
    set_thread_count(threads);
    const Tensor all = concat({linalg::cholesky(a), linalg::inv(a), linalg::qr(a).q});
    set_thread_count(before);
    return all;
  };
  expect_equal(factors(1), factors(3));
}

TEST_CASE("the gradient of a large Cholesky factor agrees with finite differences") {
  random::seed(2);
  const int64_t n = GENERATE(32, 100, 330);
  const Tensor a = definite({2, n, n}, DType::f64), weights = random::normal({2, n, n}, DType::f64);
  const Tensor change = definite({2, n, n}, DType::f64) - a;
  const auto f = [&](const Tensor& x) { return sum(linalg::cholesky(x) * weights); };
  const Tensor gradient = grad(f)(a);
  expect_equal(gradient, flipped(gradient));
  expect_close(sum(gradient * change), (f(a + 1e-5 * change) - f(a - 1e-5 * change)) / 2e-5, Tolerance{1e-7, 1e-7});
  expect_close(grad(f)(a.astype(DType::f32)), gradient.astype(DType::f32), Tolerance{1e-4, 1e-4});
}

TEST_CASE("the factors and the solutions of many small matrices are right") {
  random::seed(3);
  const DType dtype = GENERATE(DType::f64, DType::f32);
  const int64_t n = GENERATE(1, 3, 4, 16);
  const Tensor a = definite({37, n, n}, dtype), b = random::normal({37, n, 3}, dtype),
               x = random::normal({37, n, n}, dtype);
  std::vector<Tensor> one_by_one;
  for (const Tensor& matrix : unstack(x)) one_by_one.push_back(linalg::det(matrix));
  for_each_instruction_set([&] {
    expect_factors(a, b);
    expect_factors(flipped(a), flipped(random::normal({37, 2, n}, dtype)));
    expect_close(linalg::det(x), stack(one_by_one), Tolerance{dtype == DType::f64 ? 1e-10 : 1e-6, 0});
  });
}

TEST_CASE("one bad matrix among many small ones spoils no other, and an error names it") {
  const Tensor good = definite({20, 3, 3}, DType::f64), b = ones({20, 3, 1}, DType::f64);
  const Tensor singular = at(good, 17).set(0), spoilt = at(good, {17, 2, 0}).set(INFINITY);
  expect_error([&] { linalg::cholesky(singular); }, {"17"});
  expect_error([&] { linalg::cholesky(spoilt); }, {"17"});
  expect_error([&] { linalg::solve(singular, b); }, {"17"});
  expect_error([&] { linalg::solve_triangular(singular, b); }, {"17"});
  expect_equal(linalg::det(singular), at(linalg::det(good), 17).set(0));
  expect_equal(linalg::det(spoilt), at(linalg::det(good), 17).set(NAN));
  expect_equal(linalg::solve(spoilt, b), at(linalg::solve(good, b), 17).set(NAN));
}

TEST_CASE("a right side of lstsq that is not finite spoils only its own solution") {
  const Tensor a = random::normal({9, 3}), b = random::normal({9, 2});
  expect_close(linalg::lstsq(a, at(b, {4, 1}).set(NAN)), at(linalg::lstsq(a, b), {Slice(), 1}).set(NAN));
}

}  // namespace
}  // namespace reel::testing
