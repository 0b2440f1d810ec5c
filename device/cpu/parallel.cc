#include "reel/device/cpu/parallel.h"

#include <omp.h>

#include <algorithm>

#include "reel/device/cpu/threads.h"

namespace reel::cpu {

// A region of one thread counts too: a data loader's workers open one to keep their ops to themselves.
int usable_threads() { return omp_get_level() > 0 ? 1 : thread_count(); }

void run_in_parallel(int64_t count, int64_t grain, void (*run)(const void*, int64_t, int64_t), const void* body) {
  const int threads = usable_threads();
  if (threads == 1) return run(body, 0, count);
  // The team always has the same size, with idle members if need be: libgomp ends and starts threads when it changes.
#pragma omp parallel num_threads(threads)
  {
    const int64_t parts = std::min<int64_t>(omp_get_num_threads(), count / grain);
    const int64_t share = (count + parts - 1) / parts;
    const int64_t begin = omp_get_thread_num() * share;
    if (begin < count) run(body, begin, std::min(begin + share, count));
  }
}

ThreadScope::ThreadScope() : host_threads_(omp_get_max_threads()) { omp_set_num_threads(usable_threads()); }

ThreadScope::~ThreadScope() { omp_set_num_threads(host_threads_); }

}  // namespace reel::cpu
