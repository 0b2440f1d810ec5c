// tools/reference/linalg_table.py says what each of the matrices that these rows make is good for.
#include <cmath>

#include "reel/reel.h"
#include "tests/ops/table/rows.h"
#include "tests/ops/table/rows/joined.h"

namespace reel::testing {
namespace {

double root(int64_t size) { return std::sqrt(static_cast<double>(std::max<int64_t>(size, 1))); }

Tensor shifted(const Tensor& x, Operand diagonal) {
  const int64_t rows = x.shape()[-2], columns = x.shape()[-1];
  const Tensor identity = (expand_dims(arange(rows), 1) == arange(columns)).astype(x.dtype());
  return x / root(std::max(rows, columns)) + std::move(diagonal) * identity;
}

Tensor regular(const Tensor& x) {
  const Tensor a = shifted(x, 3);
  return concat({slice(a, -2, Slice(1, {})), slice(a, -2, Slice(0, 1))}, -2);
}

Tensor gram(const Tensor& x) { return matmul(x, matrix_transpose(x)); }
Tensor definite(const Tensor& x) { return shifted(gram(x) / root(x.shape()[-1]), 1); }
Tensor spread(const Tensor& x) { return shifted(x, 3 * (arange(x.shape()[-1], x.dtype()) + 1)); }
Tensor symmetric(const Tensor& x) { return spread((x + matrix_transpose(x)) / 2); }
Tensor of_rank_two(const Tensor& left, const Tensor& right) { return matmul(shifted(left, 2), shifted(right, 2)); }

// Of the vectors after the first two, only the span is determined.
Tensor complete_qr(const Tensor& a) {
  const auto [q, r] = linalg::qr(a, {.complete = true});
  return joined(std::vector{slice(q, -1, Slice(0, 2)), gram(slice(q, -1, Slice(2, {}))), r});
}

Tensor full_svd(const Tensor& a) {
  const auto [u, s, vh] = linalg::svd(a);
  return joined(std::vector{u, s, vh[Slice(0, 2)], gram(transpose(vh[Slice(2, {})]))});
}

Tensor triangular(const Tensor& a, const Tensor& b) {
  std::vector<Tensor> solutions;
  for (const bool upper : {false, true}) {
    for (const bool unit : {false, true})
      solutions.push_back(linalg::solve_triangular(shifted(a, 3), b, {upper, unit}));
  }
  return joined(solutions);
}

Tensor vector_norms(const Tensor& x) {
  std::vector<Tensor> norms;
  for (const double ord : {1.0, 3.0, 0.5, -2.0, HUGE_VAL, -HUGE_VAL})
    norms.push_back(linalg::vector_norm(x, {ord, -1}));
  return joined(norms);
}

Tensor matrix_norms(const Tensor& a) {
  std::vector norms{linalg::matrix_norm(a), linalg::matrix_norm(a, {.ord = linalg::nuclear})};
  for (const double ord : {1.0, -1.0, 2.0, -2.0, HUGE_VAL, -HUGE_VAL}) norms.push_back(linalg::matrix_norm(a, {ord}));
  return joined(norms);
}

Tensor diagonals(const Tensor& a) { return joined(std::vector{linalg::diagonal(a, 1), linalg::diagonal(a, -1)}); }

Tensor solve(Inputs& x) { return linalg::solve(regular(x[0]), x[1]); }
Tensor qr(const Tensor& a) { return joined(linalg::qr(a)); }

constexpr Row table[] = {
    {"solve", solve},
    {"solve/vector", solve},
    {"solve/one_matrix", solve},
    {"solve_triangular", [](Inputs& x) { return triangular(x[0], x[1]); }},
    {"inv", [](Inputs& x) { return linalg::inv(regular(x[0])); }},
    {"det", [](Inputs& x) { return linalg::det(regular(x[0]) / 3); }},
    {"slogdet", [](Inputs& x) { return joined(linalg::slogdet(regular(x[0]))); }},
    {"pinv", [](Inputs& x) { return linalg::pinv(of_rank_two(x[0], x[1]), {.rtol = 1e-4}); }},
    {"pinv/wide", [](Inputs& x) { return linalg::pinv(shifted(x[0], 2)); }},
    {"lstsq", [](Inputs& x) { return linalg::lstsq(shifted(x[0], 2), x[1]); }},
    {"matrix_rank", [](Inputs& x) { return linalg::matrix_rank(of_rank_two(x[0], x[1])); }},

    {"cholesky", [](Inputs& x) { return linalg::cholesky(definite(x[0])); }},
    {"cholesky/upper", [](Inputs& x) { return linalg::cholesky(definite(x[0]), {.upper = true}); }},
    {"qr", [](Inputs& x) { return qr(regular(x[0])); }},
    {"qr/wide", [](Inputs& x) { return qr(shifted(x[0], 3)); }},
    {"qr/complete", [](Inputs& x) { return complete_qr(shifted(x[0], 3)); }},
    {"eigh", [](Inputs& x) { return joined(linalg::eigh(symmetric(x[0]))); }},
    {"eigvalsh", [](Inputs& x) { return linalg::eigvalsh(symmetric(x[0])); }},
    {"svd", [](Inputs& x) { return joined(linalg::svd(spread(x[0]), {.full_matrices = false})); }},
    {"svd/full", [](Inputs& x) { return full_svd(spread(x[0])); }},
    {"svdvals", [](Inputs& x) { return linalg::svdvals(spread(x[0])); }},

    {"vector_norm", [](Inputs& x) { return linalg::vector_norm(x[0], {.axes = {0, 2}, .keepdims = true}); }},
    {"vector_norm/orders", [](Inputs& x) { return vector_norms(x[0]); }},
    {"matrix_norm", [](Inputs& x) { return matrix_norms(spread(x[0])); }},
    {"norm", [](Inputs& x) { return linalg::norm(x[0], {.ord = 1, .axes = {2, 0}, .keepdims = true}); }},
    {"matrix_power", [](Inputs& x) { return linalg::matrix_power(regular(x[0]) / 3, -5); }},
    {"cross", [](Inputs& x) { return linalg::cross(x[0], x[1], 0); }},
    {"outer", [](Inputs& x) { return linalg::outer(x[0], x[1]); }},
    {"diagonal", [](Inputs& x) { return diagonals(x[0]); }},
    {"trace", [](Inputs& x) { return linalg::trace(x[0]); }},
};

}  // namespace

std::span<const Row> linalg_rows() { return table; }

}  // namespace reel::testing
