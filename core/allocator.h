// The caching allocator. A back end supplies the system's memory; this class reuses it, counts it and bounds it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "reel/core/memory.h"
#include "reel/core/storage.h"

namespace reel {

/// Thread-safe. Sizes are rounded up to one of four classes per power of two, and the buffers of a class are
/// reused last in, first out, so that the next op writes to memory that is still in the processor's cache.
class CachingAllocator : public Storage::Owner {
 public:
  /// Throws OutOfMemory if the request fails even with the cache emptied.
  Storage allocate(size_t bytes);

  memory::Stats stats() const;
  void reset_peak();
  size_t set_limit(size_t bytes);
  size_t set_cache_limit(size_t bytes);
  void release_cache();

 protected:
  CachingAllocator(Device device, size_t limit) : device_(device), limit_(limit) {}
  ~CachingAllocator() = default;

  /// Memory aligned to at least 64 bytes, or null.
  virtual void* system_allocate(size_t bytes) noexcept = 0;
  virtual void system_free(void* data, size_t bytes) noexcept = 0;

 private:
  struct Block {
    void* data;
    size_t bytes;
    uint64_t freed_at;
  };

  void reclaim(void* data, size_t bytes) noexcept override;
  void* allocate_uncached(size_t bytes);
  void shrink_cache_to(size_t bytes) noexcept;
  size_t room_for_cache() const;

  Device device_;
  mutable std::mutex mutex_;
  std::array<std::vector<Block>, 256> cached_;  // By size class; the oldest block comes first.
  memory::Stats stats_;
  size_t limit_;
  size_t cache_limit_ = size_t{1} << 30;
  uint64_t clock_ = 0;
};

}  // namespace reel
