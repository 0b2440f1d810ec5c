// Statistics and limits of the caching allocator that each device has.
//
// A tensor of at most 128 bytes on the CPU takes no buffer from the allocator, so it is neither counted nor limited.
#pragma once

#include <cstddef>
#include <cstdint>

#include "reel/core/default_device.h"

#pragma GCC visibility push(default)

namespace reel::memory {

struct Stats {
  size_t bytes_in_use = 0;         ///< Held by live tensors, running kernels, and the working memory of graphs.
  size_t peak_bytes_in_use = 0;    ///< The most in use since the start, or since reset_peak.
  size_t bytes_cached = 0;         ///< Freed, and kept for reuse.
  int64_t allocations = 0;         ///< Buffers handed out so far.
  int64_t system_allocations = 0;  ///< How many of those the cache could not serve.
};

Stats stats(Device device = default_device());

/// Starts the peak again from the bytes now in use.
void reset_peak(Device device = default_device());

/// Bounds the bytes in use plus the bytes cached, and returns the previous bound. An allocation that cannot be
/// served under it throws OutOfMemory. It starts as the size of the GPU's memory, or of the machine's memory and swap.
size_t set_limit(size_t bytes, Device device = default_device());

/// Bounds the bytes cached, and returns the previous bound. It starts as 1 GiB on the CPU, and as all of a GPU's
/// memory.
size_t set_cache_limit(size_t bytes, Device device = default_device());

/// Returns every cached buffer to the system, and the working memory of the graphs that are not running.
void release_cache(Device device = default_device());

}  // namespace reel::memory

#pragma GCC visibility pop
