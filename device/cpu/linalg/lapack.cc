#include "reel/device/cpu/linalg/lapack.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "reel/device/cpu/linalg/openblas.h"

namespace reel::cpu::lapack {
namespace {

// Divide and conquer needs up to 4 n² elements of workspace, and counts them in an int. Wider matrices use the slower
// QR iteration, as do matrices on which divide and conquer does not converge.
constexpr int64_t widest_to_divide = 20000;

template <class T>
std::unique_ptr<T[]> workspace(int64_t count) {
  return std::make_unique_for_overwrite<T[]>(count);
}

// Asks `routine(work, size)` how much workspace it needs, and then runs it. Returns whether it succeeded.
template <class T>
bool with_workspace(const auto& routine) {
  T wanted = 0;
  routine(&wanted, -1);
  const int size = narrow(static_cast<int64_t>(std::nextafter(wanted, 2 * wanted)));  // f32 may have rounded it down.
  return routine(workspace<T>(size).get(), size) == 0;
}

void transpose_in_place(auto* a, int64_t n) {
  for (int64_t j = 0; j < n; ++j) {
    for (int64_t i = 0; i < j; ++i) std::swap(a[j * n + i], a[i * n + j]);
  }
}

}  // namespace

template <class T>
bool eigh(const T* a, int64_t n, T* values, T* vectors) {
  const int side = narrow(n);
  const char job = vectors ? 'V' : 'N';
  const auto copy = vectors ? nullptr : workspace<T>(n * n);
  T* matrix = vectors ? vectors : copy.get();
  std::vector<int> integers(5 * n + 3);
  const OpenBlas<T> lapack;
  const auto succeeds = [&](const auto& routine) {
    std::copy_n(a, n * n, matrix);
    return with_workspace<T>(routine);
  };
  const auto divide_and_conquer = [&](T* work, int size) {
    return lapack->syevd(by_columns, job, 'L', side, matrix, side, values, work, size, integers.data(),
                         narrow(std::ssize(integers)));
  };
  const auto iterate = [&](T* work, int size) {
    return lapack->syev(by_columns, job, 'L', side, matrix, side, values, work, size);
  };
  return (n <= widest_to_divide && succeeds(divide_and_conquer)) || succeeds(iterate);
}

template <class T>
bool svd(const T* a, int64_t m, int64_t n, T* values, T* u, int64_t u_columns, T* v) {
  const int rows = narrow(m), columns = narrow(n);
  const char job = !u ? 'N' : u_columns > n ? 'A' : 'S';
  const auto matrix = workspace<T>(m * n);
  std::vector<int> integers(8 * n);
  const OpenBlas<T> lapack;
  const auto succeeds = [&](const auto& routine) {
    std::copy_n(a, m * n, matrix.get());
    return with_workspace<T>(routine);
  };
  const auto divide_and_conquer = [&](T* work, int size) {
    return lapack->gesdd(by_columns, job, rows, columns, matrix.get(), rows, values, u, rows, v, columns, work, size,
                         integers.data());
  };
  const auto iterate = [&](T* work, int size) {
    return lapack->gesvd(by_columns, job, job, rows, columns, matrix.get(), rows, values, u, rows, v, columns, work,
                         size);
  };
  if (!(n <= widest_to_divide && succeeds(divide_and_conquer)) && !succeeds(iterate)) return false;
  if (v) transpose_in_place(v, n);
  return true;
}

template bool eigh(const float*, int64_t, float*, float*);
template bool eigh(const double*, int64_t, double*, double*);
template bool svd(const float*, int64_t, int64_t, float*, float*, int64_t, float*);
template bool svd(const double*, int64_t, int64_t, double*, double*, int64_t, double*);

bool lstsq(const double* a, int64_t m, int64_t n, const double* b, int64_t columns, double rtol, double* x) {
  const int64_t height = std::max(m, n);
  const auto matrix = workspace<double>(m * n), values = workspace<double>(std::min(m, n));
  std::vector<double> sides(height * columns);
  std::copy_n(a, m * n, matrix.get());
  for (int64_t j = 0; j < columns; ++j) std::copy_n(b + j * m, m, &sides[j * height]);
  std::vector<int> integers(1);
  int rank = 0;
  const OpenBlas<double> lapack;
  const bool succeeded = with_workspace<double>([&](double* work, int size) {
    if (size >= 0) integers.resize(std::max(integers[0], 1));  // The first call has left their number there.
    return lapack->gelsd(by_columns, narrow(m), narrow(n), narrow(columns), matrix.get(), narrow(m), sides.data(),
                         narrow(height), values.get(), rtol, &rank, work, size, integers.data());
  });
  for (int64_t j = 0; j < columns; ++j) std::copy_n(&sides[j * height], n, x + j * n);
  return succeeded;
}

}  // namespace reel::cpu::lapack
