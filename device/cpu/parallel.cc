#include "reel/device/cpu/parallel.h"

#include <omp.h>
#include <pthread.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>

#include "reel/core/plan.h"
#include "reel/device/cpu/threads.h"

namespace reel::cpu {
namespace {

// A forked child inherits libgomp's records of the parent's threads, but not the threads, and would wait for them for
// ever. Those threads may be the host program's own, so forks are watched from load time, before Reel's first op.
constinit std::atomic<bool> forks_with_threads = false, lost_threads = false;

void before_fork() {
  struct stat threads{};
  // The folder has two links, and one for each thread.
  forks_with_threads = stat("/proc/self/task", &threads) != 0 || threads.st_nlink != 3;
}

void in_child() {
  if (!forks_with_threads) return;
  lost_threads = true;
  invalidate_plans();
}

[[gnu::constructor]] void watch_for_forks() { pthread_atfork(before_fork, nullptr, in_child); }

}  // namespace

// A parallel region of one thread counts too. A data loader's workers open such a region to keep their ops
// single-threaded.
int usable_threads() {
  if (omp_get_level() > 0 || omp_get_max_active_levels() == 0 || lost_threads) return 1;
  return std::min(thread_count(), omp_get_thread_limit());
}

void run_in_parallel(int64_t count, int64_t grain, void (*run)(const void*, int64_t, int64_t), const void* body) {
  const int threads = usable_threads();
  if (threads == 1) return run(body, 0, count);
  // The team always has the same size, even if some members stay idle, because libgomp ends and starts threads when the
  // size changes.
#pragma omp parallel num_threads(threads)
  {
    const int64_t parts = std::min<int64_t>(omp_get_num_threads(), count / grain);
    const int64_t share = (count + parts - 1) / parts;
    const int64_t begin = omp_get_thread_num() * share;
    if (begin < count) run(body, begin, std::min(begin + share, count));
  }
}

// Both settings belong to the calling thread, so no other thread sees them change.
ThreadScope::ThreadScope() : host_threads_(omp_get_max_threads()), host_dynamic_(omp_get_dynamic()) {
  omp_set_num_threads(usable_threads());
  if (host_dynamic_) omp_set_dynamic(0);
}

ThreadScope::~ThreadScope() {
  omp_set_num_threads(host_threads_);
  if (host_dynamic_) omp_set_dynamic(host_dynamic_);
}

}  // namespace reel::cpu
