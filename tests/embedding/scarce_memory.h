// Replaces `operator new` and `posix_memalign`, from which all of Reel's memory on the host comes.
#pragma once

#include <cstdint>

namespace reel::testing {

/// While it lives, this thread can allocate `allowed` more times. The next allocation fails, and so do all later ones.
class ScarceMemory {
 public:
  explicit ScarceMemory(int64_t allowed);
  ScarceMemory(const ScarceMemory&) = delete;
  ScarceMemory& operator=(const ScarceMemory&) = delete;
  ~ScarceMemory();

  static bool has_run_out();
};

/// The number of blocks from `operator new` that have not been freed, in all threads.
int64_t live_allocations();

}  // namespace reel::testing
