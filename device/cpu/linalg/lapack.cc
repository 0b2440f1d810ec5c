#include "reel/device/cpu/linalg/lapack.h"

#include <algorithm>
#include <climits>
#include <memory>
#include <numeric>
#include <vector>

#include "reel/core/fail.h"
#include "reel/device/cpu/linalg/openblas.h"

namespace reel::cpu::lapack {
namespace {

// From cblas.h.
constexpr int by_columns = 102, not_transposed = 111, upper_part = 121, lower_part = 122, non_unit = 131, unit = 132,
              on_the_left = 141;

// Divide and conquer counts up to 4 n² elements of workspace in an int. QR iteration, which is slower, takes the wider
// matrices, and any on which it does not converge.
constexpr int64_t widest_to_divide = 20000;

int narrow(int64_t size) {
  if (size > INT_MAX) fail("linalg: a matrix has a side of {}, and LAPACK takes at most {}", size, INT_MAX);
  return static_cast<int>(size);
}

std::unique_ptr<double[]> doubles(int64_t count) { return std::make_unique_for_overwrite<double[]>(count); }

// Asks `routine(work, size)` how much workspace it wants, and then runs it. Says whether it succeeded.
bool with_workspace(const auto& routine) {
  double wanted = 0;
  routine(&wanted, -1);
  const int size = narrow(static_cast<int64_t>(wanted));
  return routine(doubles(size).get(), size) == 0;
}

void transpose_in_place(double* a, int64_t n) {
  for (int64_t j = 0; j < n; ++j) {
    for (int64_t i = 0; i < j; ++i) std::swap(a[j * n + i], a[i * n + j]);
  }
}

}  // namespace

void solve_triangular(const double* a, int64_t n, bool upper, bool unit_diagonal, double* b, int64_t columns) {
  const int side = narrow(n);
  OpenBlas()->dtrsm(by_columns, on_the_left, upper ? upper_part : lower_part, not_transposed,
                    unit_diagonal ? unit : non_unit, side, narrow(columns), 1, a, side, b, side);
}

bool cholesky(double* a, int64_t n) { return OpenBlas()->dpotrf(by_columns, 'L', narrow(n), a, narrow(n)) == 0; }

double lu(double* a, int64_t n, int64_t* order) {
  const int side = narrow(n);
  std::vector<int> swaps(n);  // Counted from 1.
  OpenBlas()->dgetrf(by_columns, side, side, a, side, swaps.data());
  std::iota(order, order + n, 0);
  double parity = 1;
  for (int64_t row = 0; row < n; ++row) {
    if (swaps[row] == row + 1) continue;
    std::swap(order[row], order[swaps[row] - 1]);
    parity = -parity;
  }
  return parity;
}

void qr(const double* a, int64_t m, int64_t n, double* q, int64_t q_columns, double* r) {
  const int rows = narrow(m), columns = narrow(n);
  const auto tau = doubles(n);
  std::copy_n(a, m * n, q);
  const OpenBlas lapack;
  with_workspace([&](double* work, int size) {
    return lapack->dgeqrf(by_columns, rows, columns, q, rows, tau.get(), work, size);
  });
  for (int64_t j = 0; j < n; ++j) std::fill_n(std::copy_n(q + j * m, j + 1, r + j * n), n - 1 - j, 0);
  with_workspace([&](double* work, int size) {
    return lapack->dorgqr(by_columns, rows, narrow(q_columns), columns, q, rows, tau.get(), work, size);
  });
}

bool eigh(const double* a, int64_t n, double* values, double* vectors) {
  const int side = narrow(n);
  const char job = vectors ? 'V' : 'N';
  const auto copy = vectors ? nullptr : doubles(n * n);
  double* matrix = vectors ? vectors : copy.get();
  std::vector<int> integers(5 * n + 3);
  const OpenBlas lapack;
  const auto succeeds = [&](const auto& routine) {
    std::copy_n(a, n * n, matrix);
    return with_workspace(routine);
  };
  const auto divide_and_conquer = [&](double* work, int size) {
    return lapack->dsyevd(by_columns, job, 'L', side, matrix, side, values, work, size, integers.data(),
                          narrow(std::ssize(integers)));
  };
  const auto iterate = [&](double* work, int size) {
    return lapack->dsyev(by_columns, job, 'L', side, matrix, side, values, work, size);
  };
  return (n <= widest_to_divide && succeeds(divide_and_conquer)) || succeeds(iterate);
}

bool svd(const double* a, int64_t m, int64_t n, double* values, double* u, int64_t u_columns, double* v) {
  const int rows = narrow(m), columns = narrow(n);
  const char job = !u ? 'N' : u_columns > n ? 'A' : 'S';
  const auto matrix = doubles(m * n);
  std::vector<int> integers(8 * n);
  const OpenBlas lapack;
  const auto succeeds = [&](const auto& routine) {
    std::copy_n(a, m * n, matrix.get());
    return with_workspace(routine);
  };
  const auto divide_and_conquer = [&](double* work, int size) {
    return lapack->dgesdd(by_columns, job, rows, columns, matrix.get(), rows, values, u, rows, v, columns, work, size,
                          integers.data());
  };
  const auto iterate = [&](double* work, int size) {
    return lapack->dgesvd(by_columns, job, job, rows, columns, matrix.get(), rows, values, u, rows, v, columns, work,
                          size);
  };
  if (!(n <= widest_to_divide && succeeds(divide_and_conquer)) && !succeeds(iterate)) return false;
  if (v) transpose_in_place(v, n);
  return true;
}

}  // namespace reel::cpu::lapack
