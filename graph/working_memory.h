// Working memory: the arenas of compiled graphs. The graphs on a device share them, since a graph needs its arena only
// while it runs.
#pragma once

#include <cstddef>

#include "reel/core/allocator.h"

namespace reel::graph {

/// One compiled graph's claim on its device's shared blocks. A block counts as in use until no claim can use it, until
/// memory::release_cache is called, or until an allocation would fail without it. It is for one thread at a time.
class WorkingMemory {
 public:
  WorkingMemory(CachingAllocator& allocator, size_t bytes);
  WorkingMemory(const WorkingMemory&) = delete;
  WorkingMemory& operator=(const WorkingMemory&) = delete;
  ~WorkingMemory();

  /// A block for one run, which no other graph gets until the Storage is destroyed. If possible it is the block of the
  /// last run, because a CUDA graph has to be captured again for a new address.
  Storage borrow() { return bytes_ == 0 ? Storage() : borrow_block(); }

  /// The blocks of one device.
  class Pool;

 private:
  Storage borrow_block();

  Pool& pool_;
  size_t bytes_;
  const void* last_block_ = nullptr;
};

/// Gives the allocator back the blocks that no graph is running in.
void release_working_memory(CachingAllocator& allocator);

}  // namespace reel::graph
