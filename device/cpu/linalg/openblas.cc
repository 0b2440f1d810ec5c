#include "reel/device/cpu/linalg/openblas.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <new>
#include <string>
#include <vector>

#include "reel/core/fail.h"

namespace reel::cpu::lapack {
namespace {

// OpenBLAS has a table of 128 buffers, of which a call takes up to two, and guards it with a mutex that a forked child
// must find open. So each caller takes one of these seats, and `fork` takes them all.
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

// OpenBLAS ends the process if it cannot map a buffer. It keeps its buffers, so only a new seat calls for more.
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

// The folders in which the loader looks for the libraries of the file that holds this code. `dlopen` looks in those of
// its caller, which under a sanitizer is the sanitizer's own library.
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
    // As it loads, OpenBLAS starts a thread for each further core that it may run on. The only other way to stop that
    // is a variable in the environment, which belongs to the host.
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

  // For a sandbox that lets no thread choose its cores.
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

}  // namespace

OpenBlas::OpenBlas() : routines_(routines()) {
  Seat& seat = take_seat();
  seat_ = std::unique_lock(seat.mutex, std::adopt_lock);
  if (seat.is_new) require_room_for_buffers();
  seat.is_new = false;
}

}  // namespace reel::cpu::lapack
