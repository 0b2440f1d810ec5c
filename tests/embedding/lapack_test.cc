// OpenBLAS as a guest: it comes only when it is needed, brings no threads, and works wherever Reel does.
#include "reel/device/cpu/linalg/lapack.h"

#include <dlfcn.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <filesystem>
#include <thread>

#include "reel/device/cpu/threads.h"
#include "reel/ops/creation.h"
#include "reel/ops/linalg.h"
#include "tests/api/files.h"

// Reel's OpenBLAS has a function of this name, which it calls in every decomposition. It must not take the host's.
extern "C" double droundup_lwork_(const int* /*size*/) { std::abort(); }  // NOLINT(readability-identifier-naming)

namespace reel::testing {
namespace {

bool is_loaded() { return contents_of("/proc/self/maps").find("openblas") != std::string::npos; }

auto running_threads() { return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task")); }

int allowed_cores() {
  cpu_set_t cores;
  sched_getaffinity(0, sizeof cores, &cores);
  return CPU_COUNT(&cores);
}

// A matrix of ones has its side for its largest singular value.
bool decomposes() {
  constexpr int64_t n = 100;
  const std::vector<double> a(n * n, 1);
  std::vector<double> values(n), u(n * n), v(n * n);
  return cpu::lapack::svd(a.data(), n, n, values.data(), u.data(), n, v.data()) && std::abs(values[0] - n) < 1e-10;
}

// It is older than the library, so it ends later.
const struct Farewell {
  ~Farewell() {
    if (!decomposes()) std::abort();
  }
} farewell;

void check_loading() {
  set_thread_count(1);
  const auto threads = running_threads();
  const int cores = allowed_cores();
  CHECK(linalg::matrix_rank(ones({3, 3})).item<int64_t>() == 1);
  CHECK(!is_loaded());
  CHECK(linalg::matrix_rank(ones({300, 300})).item<int64_t>() == 1);
  CHECK(is_loaded());
  CHECK(running_threads() == threads);
  CHECK(allowed_cores() == cores);
  CHECK(dlsym(RTLD_DEFAULT, "scipy_cblas_dtrsm") == nullptr);
}

void check_more_callers_than_buffers() {
  std::atomic<int> failures = 0;
  {
    std::vector<std::jthread> threads(150);
    for (std::jthread& thread : threads) thread = std::jthread([&] { failures += !decomposes(); });
  }
  CHECK(failures == 0);
}

void check_forks_during_calls() {
  const std::jthread busy([](const std::stop_token& stop) {
    while (!stop.stop_requested() && decomposes()) std::this_thread::yield();
  });
  for (int i = 0; i < 10; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(100);
      _exit(decomposes() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0);
  }
}

// One case, since the library must not yet be loaded when it starts.
TEST_CASE("OpenBLAS is a good guest") {
  check_loading();
  check_more_callers_than_buffers();
  check_forks_during_calls();
}

}  // namespace
}  // namespace reel::testing
