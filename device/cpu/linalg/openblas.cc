#include "reel/device/cpu/linalg/openblas.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <new>
#include <string>
#include <tuple>
#include <vector>

#include "reel/core/fail.h"

namespace reel::cpu {
namespace {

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

template <class F>
void find(void* library, F*& routine, const std::string& name) {
  routine = reinterpret_cast<F*>(dlsym(library, name.c_str()));
  if (!routine) fail("linalg: {}; install Reel again", dlerror());
}

template <class T>
Routines<T> find_all(void* library, char precision) {
  const auto lapack = [&](auto& routine, const char* name) {
    find(library, routine, message("scipy_LAPACKE_{}{}_work", precision, name));
  };
  Routines<T> routines{};
  lapack(routines.potrf, "potrf");
  lapack(routines.getrf, "getrf");
  lapack(routines.laswp, "laswp");
  lapack(routines.geqrt, "geqrt");
  lapack(routines.gemqrt, "gemqrt");
  lapack(routines.syev, "syev");
  lapack(routines.syevd, "syevd");
  lapack(routines.gesvd, "gesvd");
  lapack(routines.gesdd, "gesdd");
  lapack(routines.gelsd, "gelsd");
  return routines;
}

using AllRoutines = std::tuple<Routines<float>, Routines<double>>;

AllRoutines load() {
  void* library = open_library();
  const AllRoutines routines{find_all<float>(library, 's'), find_all<double>(library, 'd')};

  // This covers a sandbox that does not let a thread choose its cores.
  void (*set_thread_count)(int) = nullptr;
  find(library, set_thread_count, "scipy_openblas_set_num_threads");
  set_thread_count(1);

  pthread_atfork(take_all_seats, leave_all_seats, leave_all_seats);
  return routines;
}

const AllRoutines& routines() {
  static const AllRoutines loaded = load();
  return loaded;
}

}  // namespace

template <class T>
OpenBlas<T>::OpenBlas() : routines_(std::get<Routines<T>>(routines())) {
  Seat& seat = take_seat();
  seat_ = std::unique_lock(seat.mutex, std::adopt_lock);
  if (seat.is_new) require_room_for_buffers();
  seat.is_new = false;
}
template class OpenBlas<float>;
template class OpenBlas<double>;

int narrow(int64_t size) {
  if (size > INT_MAX) fail("linalg: a matrix has a side of {}, and LAPACK takes at most {}", size, INT_MAX);
  return static_cast<int>(size);
}

}  // namespace reel::cpu
