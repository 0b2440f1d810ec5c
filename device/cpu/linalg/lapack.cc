// LAPACK comes from Reel's private copy of OpenBLAS, which is opened on first use. OpenBLAS runs on the calling thread,
// and starts no threads of its own.
#include "reel/device/cpu/linalg/lapack.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <memory>
#include <mutex>
#include <new>
#include <numeric>
#include <string>
#include <vector>

#include "reel/core/fail.h"

namespace reel::cpu::lapack {
namespace {

// The routines that Reel calls, with the signatures of LAPACKE's `_work` functions and of CBLAS.
struct Routines {
  int (*dpotrf)(int layout, char uplo, int n, double* a, int lda);
  int (*dgetrf)(int layout, int m, int n, double* a, int lda, int* pivots);
  int (*dgeqrf)(int layout, int m, int n, double* a, int lda, double* tau, double* work, int lwork);
  int (*dorgqr)(int layout, int m, int n, int k, double* a, int lda, const double* tau, double* work, int lwork);
  int (*dsyev)(int layout, char job, char uplo, int n, double* a, int lda, double* w, double* work, int lwork);
  int (*dsyevd)(int layout, char job, char uplo, int n, double* a, int lda, double* w, double* work, int lwork,
                int* iwork, int liwork);
  int (*dgesvd)(int layout, char jobu, char jobvt, int m, int n, double* a, int lda, double* s, double* u, int ldu,
                double* vt, int ldvt, double* work, int lwork);
  int (*dgesdd)(int layout, char job, int m, int n, double* a, int lda, double* s, double* u, int ldu, double* vt,
                int ldvt, double* work, int lwork, int* iwork);
  void (*dtrsm)(int layout, int side, int uplo, int transpose, int diagonal, int m, int n, double alpha,
                const double* a, int lda, double* b, int ldb);
};

// A thread's permission to call the routines. A thread holds one at a time, and `fork` waits until none is held.
class OpenBlas {
 public:
  OpenBlas();
  const Routines* operator->() const { return &routines_; }

 private:
  const Routines& routines_;
  std::unique_lock<std::mutex> seat_;
};

// OpenBLAS has a table of 128 buffers, and a call takes up to two. It guards the table with a mutex, which must be
// unlocked when the process forks. So each caller takes one of these seats, and `fork` takes them all.
struct alignas(64) Seat {
  std::mutex mutex;
  bool is_new = true;
};
constinit std::array<Seat, 60> seats;

void take_all_seats() {
  for (Seat& seat : seats) seat.mutex.lock();
}

void leave_all_seats() {
  for (Seat& seat : seats) seat.mutex.unlock();
}

Seat& take_seat() {
  for (Seat& seat : seats) {
    if (seat.mutex.try_lock()) return seat;
  }
  static std::atomic<size_t> turn = 0;
  Seat& seat = seats[turn++ % seats.size()];
  seat.mutex.lock();
  return seat;
}

// OpenBLAS ends the process if it cannot map a buffer. It keeps its buffers, so only the first use of a seat needs
// more.
void require_room_for_buffers() {
  constexpr size_t bytes = size_t{2} * 32 << 20;
  void* room = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) throw std::bad_alloc();
  munmap(room, bytes);
}

// While it lives, the calling thread may run only on its present core.
class OnOneCore {
 public:
  OnOneCore() {
    Cores one{};
    CPU_SET_S(sched_getcpu(), sizeof(Cores), one.data());
    is_pinned_ = sched_getaffinity(0, sizeof(Cores), before_.data()) == 0 &&
                 sched_setaffinity(0, sizeof(Cores), one.data()) == 0;
  }
  OnOneCore(const OnOneCore&) = delete;
  OnOneCore& operator=(const OnOneCore&) = delete;
  ~OnOneCore() {
    if (is_pinned_) sched_setaffinity(0, sizeof(Cores), before_.data());
  }

 private:
  using Cores = std::array<cpu_set_t, 8>;  // Linux takes up to 8192.
  Cores before_{};
  bool is_pinned_;
};

// Returns the loader's search path for the binary that holds this code. `dlopen` would use its caller's search path,
// and under a sanitizer the caller is the sanitizer's own library.
std::vector<std::string> library_folders() {
  Dl_info symbol{};
  void* self = nullptr;
  Dl_serinfo sizes{};
  if (!dladdr1(&seats, &symbol, &self, RTLD_DL_LINKMAP) || dlinfo(self, RTLD_DI_SERINFOSIZE, &sizes) != 0) return {};
  std::vector<Dl_serinfo> list(sizes.dls_size / sizeof(Dl_serinfo) + 1, sizes);
  if (dlinfo(self, RTLD_DI_SERINFO, list.data()) != 0) return {};
  const Dl_serpath* paths = list[0].dls_serpath;
  std::vector<std::string> folders(sizes.dls_cnt);
  for (size_t i = 0; i < folders.size(); ++i) folders[i] = paths[i].dls_name;
  return folders;
}

void* open_library() {
  constexpr const char* name = "libopenblas-reel.so";
  for (const std::string& folder : library_folders()) {
    const std::string file = message("{}/{}", folder, name);
    if (access(file.c_str(), F_OK) != 0) continue;
    // As it loads, OpenBLAS starts a thread for each extra core that it may run on. The only other way to prevent that
    // is an environment variable, and the environment belongs to the host program.
    const OnOneCore pinned;
    if (void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
    fail("linalg: cannot load LAPACK: {}", dlerror());
  }
  fail("linalg: {} is missing; it belongs in lib/reel/ of the installed package, so install Reel again", name);
}

Routines load() {
  void* library = open_library();
  const auto find = [library]<class F>(F*& routine, const char* name) {
    routine = reinterpret_cast<F*>(dlsym(library, name));
    if (!routine) fail("linalg: {}; install Reel again", dlerror());
  };
  Routines routines{};
  find(routines.dpotrf, "scipy_LAPACKE_dpotrf_work");
  find(routines.dgetrf, "scipy_LAPACKE_dgetrf_work");
  find(routines.dgeqrf, "scipy_LAPACKE_dgeqrf_work");
  find(routines.dorgqr, "scipy_LAPACKE_dorgqr_work");
  find(routines.dsyev, "scipy_LAPACKE_dsyev_work");
  find(routines.dsyevd, "scipy_LAPACKE_dsyevd_work");
  find(routines.dgesvd, "scipy_LAPACKE_dgesvd_work");
  find(routines.dgesdd, "scipy_LAPACKE_dgesdd_work");
  find(routines.dtrsm, "scipy_cblas_dtrsm");

  // This covers a sandbox that does not let a thread choose its cores.
  void (*set_thread_count)(int) = nullptr;
  find(set_thread_count, "scipy_openblas_set_num_threads");
  set_thread_count(1);

  pthread_atfork(take_all_seats, leave_all_seats, leave_all_seats);
  return routines;
}

const Routines& routines() {
  static const Routines loaded = load();
  return loaded;
}

OpenBlas::OpenBlas() : routines_(routines()) {
  Seat& seat = take_seat();
  seat_ = std::unique_lock(seat.mutex, std::adopt_lock);
  if (seat.is_new) require_room_for_buffers();
  seat.is_new = false;
}

// From cblas.h.
constexpr int by_columns = 102, not_transposed = 111, upper_part = 121, lower_part = 122, non_unit = 131, unit = 132,
              on_the_left = 141;

// Divide and conquer needs up to 4 n² elements of workspace, and counts them in an int. Wider matrices use the slower
// QR iteration, as do matrices on which divide and conquer does not converge.
constexpr int64_t widest_to_divide = 20000;

int narrow(int64_t size) {
  if (size > INT_MAX) fail("linalg: a matrix has a side of {}, and LAPACK takes at most {}", size, INT_MAX);
  return static_cast<int>(size);
}

std::unique_ptr<double[]> doubles(int64_t count) { return std::make_unique_for_overwrite<double[]>(count); }

// Asks `routine(work, size)` how much workspace it needs, and then runs it. Returns whether it succeeded.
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
