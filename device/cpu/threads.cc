#include "reel/device/cpu/threads.h"

#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "reel/core/fail.h"
#include "reel/core/plan.h"
#include "reel/device/cpu/cores.h"

namespace reel {
namespace {

constexpr int most_threads = 1024;

constinit std::atomic<bool> chosen = false;

// OpenMP asks the calling thread, which the host may have pinned. But only OpenMP knows the cores from before it pinned
// the main thread itself.
int core_count() {
  cpu_set_t of_process{};
  sched_getaffinity(getpid(), sizeof of_process, &of_process);
  return std::max(CPU_COUNT(&of_process), omp_get_num_procs());
}

int default_count(int on_cores = 1, int on_machine = 1) {
  const char* wish = std::getenv("OMP_NUM_THREADS");
  if (const long count = wish ? std::strtol(wish, nullptr, 10) : 0; count > 0)
    return static_cast<int>(std::min<long>(count, most_threads));
  // Rounded down, since every thread of a team waits for one that the quota has stopped.
  const double cores = std::min<double>(cpu::cpu_quota().value_or(most_threads) / on_machine, most_threads);
  return std::max(std::min(core_count() / on_cores, static_cast<int>(cores)), 1);
}

std::atomic<int>& setting() {
  static std::atomic<int> count = default_count();
  return count;
}

}  // namespace

int thread_count() { return setting().load(std::memory_order_relaxed); }

void set_thread_count(int count) {
  if (count < 1 || count > most_threads) {
    fail("set_thread_count: the count is {}, but must be from 1 to {}", count, most_threads);
  }
  chosen = true;
  setting() = count;
  invalidate_plans();
}

void cpu::share_cores(int on_cores, int on_machine) {
  if (chosen) return;
  setting() = default_count(on_cores, on_machine);
  invalidate_plans();
}

}  // namespace reel
