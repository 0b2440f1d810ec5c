#include "reel/device/cpu/threads.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "reel/core/fail.h"
#include "reel/core/plan_cache.h"
#include "reel/device/cpu/cores.h"

namespace reel {
namespace {

constexpr int most_threads = 1024;

constinit std::atomic<bool> chosen = false;

int default_count(int on_cores = 1, int on_machine = 1) {
  const char* wish = std::getenv("OMP_NUM_THREADS");
  if (wish && *wish != 0) return omp_get_max_threads();
  // Rounded down, since every thread of a team waits for one that the quota has stopped.
  const double cores = std::min<double>(cpu::cpu_quota().value_or(most_threads) / on_machine, most_threads);
  return std::max(std::min(omp_get_num_procs() / on_cores, static_cast<int>(cores)), 1);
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
