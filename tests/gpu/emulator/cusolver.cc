// libcusolver. Each routine fills its workspace with garbage, along with whatever else the real routine may overwrite.
// The iterative routines wait for their stream. No routine may be captured.

#include <cusolverDn.h>

#include <cstring>
#include <numeric>
#include <tuple>
#include <vector>

#include "tests/gpu/emulator/matrices.h"

struct cusolverDnContext {  // NOLINT(readability-identifier-naming)
  CUstream stream = nullptr;
};

namespace emulator {
namespace {

constexpr int work_length = 100;  // What every routine asks for, in elements.

cusolverStatus_t ask_for_work(int* length) {
  *length = work_length;
  return CUSOLVER_STATUS_SUCCESS;
}

// Runs `routine(i)`, which gives an info, for each of `count` matrices.
template <class T>
cusolverStatus_t run(cusolverDnHandle_t handle, T* work, int64_t length, int* info, int64_t count, auto routine) {
  if (length < work_length) return CUSOLVER_STATUS_INVALID_VALUE;
  enqueue(handle->stream, [=, spare = host_address<T>(work, length), infos = host_address<int>(info, count)] {
    std::fill_n(spare, length, NAN);
    for (int i = 0; i < count; ++i) infos[i] = routine(i);
  });
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t then_wait(cusolverDnHandle_t handle, cusolverStatus_t status) {
  cuStreamSynchronize(handle->stream);
  return status;
}

void require_lower(cublasFillMode_t fill) {
  if (fill != CUBLAS_FILL_MODE_LOWER) misuse("the emulator reads only lower triangles");
}

template <class T>
int potrf(const Matrix<T>& a) {
  require_finite(a, true);
  for (int j = 0; j < a.rows; ++j) {
    std::fill_n(&a(0, j), j, NAN);
    for (int i = j; i < a.rows; ++i) {
      double rest = a(i, j);
      for (int k = 0; k < j; ++k) rest -= double{a(i, k)} * a(j, k);
      if (i == j && !(rest > 0)) return j + 1;
      a(i, j) = i == j ? std::sqrt(rest) : rest / a(j, j);
    }
  }
  return 0;
}

// A matrix of the host's, in f64.
struct Owned : Matrix<double> {
  Owned(int64_t m, int64_t n, const auto& element) : Matrix{nullptr, m, n, m}, values(m * n) {
    data = values.data();
    for (int64_t i = 0; i < m * n; ++i) values[i] = element(i % m, i / m);
  }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() = default;

  std::vector<double> values;
};

double identity(int64_t i, int64_t j) { return i == j ? 1 : 0; }

// Fills `q` with the first columns of the product of the reflections.
template <class T>
void form_q(const Matrix<double>& reflectors, const double* taus, const Matrix<T>& q) {
  for (int64_t j = 0; j < q.columns; ++j) {
    const Owned column(q.rows, 1, [&](int64_t i, int64_t) { return identity(i, j); });
    for (int64_t k = reflectors.columns - 1; k >= 0; --k) reflect(reflectors, k, taus[k], column.data);
    std::copy_n(column.data, q.rows, &q(0, j));
  }
}

template <class T>
int orgqr(const Matrix<T>& a, const T* taus, int reflections) {
  form_q(Owned(a.rows, reflections, a), std::vector<double>(taus, taus + reflections).data(), a);
  return 0;
}

// Rotates the columns of `a` until they are orthogonal, and rotates those of `v` with them. Returns the columns from
// the longest to the shortest.
std::vector<std::pair<double, int64_t>> orthogonalize(const Owned& a, const Owned& v) {
  const auto dot = [&](int64_t i, int64_t j) {
    return std::inner_product(&a(0, i), &a(0, i) + a.rows, &a(0, j), 0.0L);
  };
  for (int sweep = 0, turns = 1; turns > 0 && sweep < 100; ++sweep) {
    turns = 0;
    for (int64_t i = 0; i < a.columns; ++i) {
      for (int64_t j = 0; j < i; ++j) {
        const long double first = dot(i, i), second = dot(j, j), both = dot(i, j);
        if (both * both <= 1e-31 * first * second) continue;
        const auto angle = static_cast<double>(std::atan(2 * both / (first - second)) / 2);
        const double cosine = std::cos(angle), sine = std::sin(angle);
        for (const Owned* x : {&a, &v}) {
          for (double *p = &(*x)(0, i), *q = &(*x)(0, j), *end = p + x->rows; p != end; ++p, ++q) {
            std::tie(*p, *q) = std::pair{cosine * *p + sine * *q, cosine * *q - sine * *p};
          }
        }
        ++turns;
      }
    }
  }
  std::vector<std::pair<double, int64_t>> lengths(a.columns);
  for (int64_t j = 0; j < a.columns; ++j) lengths[j] = {std::sqrt(dot(j, j)), j};
  std::ranges::sort(lengths, std::greater());
  return lengths;
}

// `v(i, j)` writes an element of V. The vectors are skipped if `u` has no data.
template <class T>
int gesvd(const Matrix<T>& a, T* s, const Matrix<T>& u, auto v) {
  require_finite(a);
  const Owned turned(a.rows, a.columns, a), turns(a.columns, a.columns, identity);
  const auto lengths = orthogonalize(turned, turns);
  for (int64_t j = 0; j < a.columns; ++j) {
    s[j] = lengths[j].first;
    std::fill_n(&a(0, j), a.rows, NAN);
  }
  if (!u.data) return 0;
  const Owned sorted(a.rows, a.columns, [&](int64_t i, int64_t j) { return turned(i, lengths[j].second); });
  std::vector<double> taus(a.columns);
  geqrf(sorted, taus.data());
  form_q(sorted, taus.data(), u);
  for (int64_t j = 0; j < a.columns; ++j) {
    for (int64_t i = 0; i < a.columns; ++i) v(i, j) = turns(i, lengths[j].second) * (sorted(j, j) < 0 ? -1 : 1);
  }
  return 0;
}

// Spoils all that the Jacobi method writes for a matrix, and gives the info for no convergence.
template <class T>
int diverge(std::initializer_list<Matrix<T>> written) {
  for (const Matrix<T>& x : written) std::fill_n(x.data, x.leading * x.columns, NAN);
  return static_cast<int>(written.begin()->columns) + 1;
}

// With a shift that makes it positive definite, a matrix's singular vectors are its eigenvectors.
template <class T>
int syev(const Matrix<T>& a, T* values, bool has_vectors) {
  require_finite(a, true);
  const int64_t n = a.rows;
  const Owned full(n, n, [&](int64_t i, int64_t j) { return a(std::max(i, j), std::min(i, j)); });
  const double shift = std::accumulate(full.values.begin(), full.values.end(), 0.0,
                                       [](double total, double x) { return std::hypot(total, x); });
  const Owned turned(n, n, [&](int64_t i, int64_t j) { return full(i, j) + shift * identity(i, j); });
  const Owned turns(n, n, identity);
  const auto lengths = orthogonalize(turned, turns);
  for (int64_t j = 0; j < n; ++j) {
    const auto [length, column] = lengths[n - 1 - j];
    values[j] = length - shift;
    for (int64_t i = 0; i < n; ++i) a(i, j) = has_vectors ? -turns(i, column) : NAN;
  }
  return 0;
}

// Matrix `i` of those that lie side by side in `all`.
template <class T>
Matrix<T> part(const Matrix<T>& all, int64_t i, int64_t columns) {
  return {&all(0, i * columns), all.rows, columns, all.leading};
}

}  // namespace
}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses)

cusolverStatus_t cusolverGetProperty(libraryPropertyType type, int* value) {
  *value = type == MAJOR_VERSION ? CUSOLVER_VER_MAJOR : 0;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) {
  *handle = new cusolverDnContext;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
  CUstreamCaptureStatus status{};
  CUgraph graph = nullptr;
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  size_t count = 0;
  cuStreamGetCaptureInfo(stream, &status, nullptr, &graph, &nodes, &edges, &count);
  if (graph) misuse("cuSOLVER is given a stream that captures");
  handle->stream = stream;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnCreateParams(cusolverDnParams_t* parameters) {
  *parameters = reinterpret_cast<cusolverDnParams_t>(new int);
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnCreateGesvdjInfo(gesvdjInfo_t* parameters) {
  *parameters = reinterpret_cast<gesvdjInfo_t>(new int);
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXsyevBatched_bufferSize(cusolverDnHandle_t, cusolverDnParams_t, cusolverEigMode_t,
                                                   cublasFillMode_t, int64_t, cudaDataType, const void*, int64_t,
                                                   cudaDataType, const void*, cudaDataType, size_t* on_device,
                                                   size_t* on_host, int64_t) {
  *on_device = work_length * sizeof(double);
  *on_host = 8;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXsyevBatched(cusolverDnHandle_t handle, cusolverDnParams_t, cusolverEigMode_t job,
                                        cublasFillMode_t fill, int64_t n, cudaDataType type, void* a, int64_t lda,
                                        cudaDataType value_type, void* w, cudaDataType compute_type, void* work,
                                        size_t bytes, void* on_host, size_t host_bytes, int* info, int64_t count) {
  require_lower(fill);
  if (value_type != type || compute_type != type || n * lda * count > INT32_MAX || host_bytes < 8) {
    return CUSOLVER_STATUS_INVALID_VALUE;
  }
  std::memset(on_host, 0xff, host_bytes);
  const auto typed = [&]<class T>(T* first) {
    const Matrix<T> all = matrix_at(first, n, n * count, lda), values = matrix_at(static_cast<T*>(w), n, count, n);
    return run(handle, static_cast<double*>(work), static_cast<int64_t>(bytes / sizeof(double)), info, count,
               [=](int i) { return syev(part(all, i, n), &values(0, i), job == CUSOLVER_EIG_MODE_VECTOR); });
  };
  return then_wait(handle, type == CUDA_R_64F ? typed(static_cast<double*>(a)) : typed(static_cast<float*>(a)));
}

#define REEL_ROUTINES(X, T)                                                                                           \
  cusolverStatus_t cusolverDn##X##potrf_bufferSize(cusolverDnHandle_t, cublasFillMode_t, int, T*, int, int* length) { \
    return ask_for_work(length);                                                                                      \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##getrf_bufferSize(cusolverDnHandle_t, int, int, T*, int, int* length) {              \
    return ask_for_work(length);                                                                                      \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##geqrf_bufferSize(cusolverDnHandle_t, int, int, T*, int, int* length) {              \
    return ask_for_work(length);                                                                                      \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##orgqr_bufferSize(cusolverDnHandle_t, int, int, int, const T*, int, const T*,        \
                                                   int* length) {                                                     \
    return ask_for_work(length);                                                                                      \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##gesvd_bufferSize(cusolverDnHandle_t, int, int, int* length) {                       \
    return ask_for_work(length);                                                                                      \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##gesvdjBatched_bufferSize(cusolverDnHandle_t, cusolverEigMode_t, int, int, const T*, \
                                                           int, const T*, const T*, int, const T*, int, int* length,  \
                                                           gesvdjInfo_t, int) {                                       \
    return ask_for_work(length);                                                                                      \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##potrf(cusolverDnHandle_t handle, cublasFillMode_t fill, int n, T* a, int lda,       \
                                        T* work, int length, int* info) {                                             \
    require_lower(fill);                                                                                              \
    return run(handle, work, length, info, 1, [matrix = matrix_at(a, n, n, lda)](int) { return potrf(matrix); });     \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##potrfBatched(cusolverDnHandle_t handle, cublasFillMode_t fill, int n, T** a,        \
                                               int lda, int* info, int count) {                                       \
    require_lower(fill);                                                                                              \
    enqueue(handle->stream, [=, list = Listed<T>(a, count, n, n, lda), infos = host_address<int>(info, count)] {      \
      for (int i = 0; i < count; ++i) infos[i] = potrf(list[i]);                                                      \
    });                                                                                                               \
    return CUSOLVER_STATUS_SUCCESS;                                                                                   \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##getrf(cusolverDnHandle_t handle, int m, int n, T* a, int lda, T* work, int* swaps,  \
                                        int* info) {                                                                  \
    return run(handle, work, work_length, info, 1,                                                                    \
               [matrix = matrix_at(a, m, n, lda), exchanges = host_address<int>(swaps, n)](int) {                     \
                 return getrf(matrix, exchanges);                                                                     \
               });                                                                                                    \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##geqrf(cusolverDnHandle_t handle, int m, int n, T* a, int lda, T* taus, T* work,     \
                                        int length, int* info) {                                                      \
    return run(handle, work, length, info, 1,                                                                         \
               [matrix = matrix_at(a, m, n, lda), factors = host_address<T>(taus, n)](int) {                          \
                 geqrf(matrix, factors);                                                                              \
                 return 0;                                                                                            \
               });                                                                                                    \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##orgqr(cusolverDnHandle_t handle, int m, int n, int k, T* a, int lda, const T* taus, \
                                        T* work, int length, int* info) {                                             \
    if (m < n || n < k) return CUSOLVER_STATUS_INVALID_VALUE;                                                         \
    return run(handle, work, length, info, 1,                                                                         \
               [k, matrix = matrix_at(a, m, n, lda), factors = host_address<T>(taus, k)](int) {                       \
                 return orgqr(matrix, factors, k);                                                                    \
               });                                                                                                    \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##gesvd(cusolverDnHandle_t handle, signed char job_u, signed char job_vt, int m,      \
                                        int n, T* a, int lda, T* s, T* u, int ldu, T* vt, int ldvt, T* work,          \
                                        int length, T*, int* info) {                                                  \
    if (m < n || ldu < m || ldvt < n || (job_u == 'N') != (job_vt == 'N')) return CUSOLVER_STATUS_INVALID_VALUE;      \
    const Matrix<T> matrix = matrix_at(a, m, n, lda);                                                                 \
    const Matrix<T> left = job_u == 'N' ? Matrix<T>{} : matrix_at(u, m, job_u == 'A' ? m : n, ldu);                   \
    const Matrix<T> right = job_vt == 'N' ? Matrix<T>{} : matrix_at(vt, n, n, ldvt);                                  \
    const auto routine = [=, values = host_address<T>(s, n)](int) {                                                   \
      return gesvd(matrix, values, left, [&](int64_t i, int64_t j) -> T& { return right(j, i); });                    \
    };                                                                                                                \
    return then_wait(handle, run(handle, work, length, info, 1, routine));                                            \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##gesvdjBatched(cusolverDnHandle_t handle, cusolverEigMode_t job, int m, int n, T* a, \
                                                int lda, T* s, T* u, int ldu, T* v, int ldv, T* work, int length,     \
                                                int* info, gesvdjInfo_t, int count) {                                 \
    if (m > 32 || n > m) return CUSOLVER_STATUS_INVALID_VALUE;                                                        \
    const int64_t all = count;                                                                                        \
    const Matrix<T> matrices = matrix_at(a, m, n * all, lda), values = matrix_at(s, n, all, n);                       \
    const Matrix<T> left = matrix_at(u, m, m * all, ldu), right = matrix_at(v, n, n * all, ldv);                      \
    const auto routine = [=, is_failing = refuses("jacobi")](int i) {                                                 \
      if (is_failing && i % 2 == 1) {                                                                                 \
        return diverge({part(matrices, i, n), part(values, i, 1), part(left, i, m), part(right, i, n)});              \
      }                                                                                                               \
      return gesvd(part(matrices, i, n), &values(0, i),                                                               \
                   job == CUSOLVER_EIG_MODE_VECTOR ? part(left, i, m) : Matrix<T>{}, part(right, i, n));              \
    };                                                                                                                \
    return then_wait(handle, run(handle, work, length, info, count, routine));                                        \
  }

REEL_ROUTINES(S, float)
REEL_ROUTINES(D, double)

// NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses)
