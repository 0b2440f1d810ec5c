// Sharing out tasks that may throw, as LAPACK's may.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>

#include "reel/device/cpu/parallel.h"

namespace reel::cpu {

/// Calls `task(i)` for each i below `count`, on all threads. A thread takes `grain` tasks at a time. If some throw, one
/// of their exceptions is thrown at the end.
void run_tasks(int64_t count, int64_t grain, const auto& task) {
  std::atomic<int64_t> next = 0;
  std::atomic<bool> has_thrown = false;
  std::exception_ptr error;
  parallel_for(std::clamp<int64_t>(count / grain, 1, usable_threads()), 1, [&](int64_t /*begin*/, int64_t /*end*/) {
    try {
      for (int64_t first = next.fetch_add(grain); first < count; first = next.fetch_add(grain)) {
        for (int64_t i = first; i < std::min(first + grain, count); ++i) task(i);
      }
    } catch (...) {
      if (!has_thrown.exchange(true)) error = std::current_exception();
    }
  });
  if (error) std::rethrow_exception(error);
}

}  // namespace reel::cpu
