#include "reel/core/allocator.h"

#include <algorithm>
#include <bit>
#include <new>

#include "reel/core/backend.h"
#include "reel/core/fail.h"

namespace reel {

namespace graph {
void release_working_memory(CachingAllocator& allocator);  // See graph/working_memory.h.
}  // namespace graph

namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr bool reuse_blocks = false;  // Reuse and rounding would hide faults from the sanitizer.
#else
constexpr bool reuse_blocks = true;
#endif

struct SizeClass {
  size_t index;
  size_t bytes;
};

// A GPU's driver hands out memory in pages of this size.
constexpr size_t largest_step = size_t{2} << 20;

// Sizes are rounded up to the end of their class, but by less than `largest_step`. So the blocks of a class of large
// sizes differ.
SizeClass size_class(size_t bytes) {
  const size_t last_byte = std::max<size_t>(bytes, 256) - 1;
  const size_t shift = std::bit_width(last_byte) - 3;
  const size_t quarter = last_byte >> shift;  // From 4 to 7.
  const size_t step = std::min(size_t{1} << shift, largest_step);
  return {4 * shift + quarter - 4, reuse_blocks ? (last_byte / step + 1) * step : bytes};
}

}  // namespace

Storage CachingAllocator::allocate(size_t bytes) {
  auto [index, rounded] = size_class(bytes);
  const auto take = [&]() -> void* {
    std::vector<Block>& blocks = cached_[index];
    auto best = blocks.rend();  // The smallest block that is large enough, and the newest of those.
    for (auto block = blocks.rbegin(); block != blocks.rend(); ++block) {
      if (block->bytes >= rounded && (best == blocks.rend() || block->bytes < best->bytes)) best = block;
      if (block->bytes == rounded) break;
    }
    if (best != blocks.rend()) {
      const Block cached = *best;
      blocks.erase(std::next(best).base());
      rounded = cached.bytes;
      stats_.bytes_cached -= rounded;
      return cached.data;
    }
    // The new block takes the place of one that is too small, so that growing sizes do not fill the cache.
    if (!blocks.empty()) {
      system_free(blocks[0].data, blocks[0].bytes);
      stats_.bytes_cached -= blocks[0].bytes;
      blocks.erase(blocks.begin());
    }
    return allocate_uncached(rounded);
  };
  std::unique_lock lock(mutex_);
  void* data = take();
  if (!data) [[unlikely]] {
    lock.unlock();
    graph::release_working_memory(*this);
    lock.lock();
    data = take();
  }
  if (!data) {
    throw OutOfMemory(message("out of memory on {}: cannot allocate {} bytes with {} in use and a limit of {}", device_,
                              bytes, stats_.bytes_in_use, limit_));
  }
  ++stats_.allocations;
  stats_.bytes_in_use += rounded;
  stats_.peak_bytes_in_use = std::max(stats_.peak_bytes_in_use, stats_.bytes_in_use);
  return {data, rounded, *this};
}

void* CachingAllocator::allocate_uncached(size_t bytes) {
  const size_t available = limit_ - std::min(limit_, stats_.bytes_in_use);
  if (bytes > available) return nullptr;
  shrink_cache_to(available - bytes);
  void* data = system_allocate(bytes);
  if (!data) {
    shrink_cache_to(0);
    data = system_allocate(bytes);
  }
  if (data) ++stats_.system_allocations;
  return data;
}

void CachingAllocator::reclaim(void* data, size_t bytes) noexcept {
  const std::scoped_lock lock(mutex_);
  stats_.bytes_in_use -= bytes;
  if (!reuse_blocks || bytes > room_for_cache()) return system_free(data, bytes);
  try {
    cached_[size_class(bytes).index].push_back({data, bytes, ++clock_});
  } catch (const std::bad_alloc&) {
    return system_free(data, bytes);
  }
  stats_.bytes_cached += bytes;
  shrink_cache_to(room_for_cache());
}

size_t CachingAllocator::room_for_cache() const {
  return std::min(cache_limit_, limit_ - std::min(limit_, stats_.bytes_in_use));
}

void CachingAllocator::shrink_cache_to(size_t bytes) noexcept {
  const auto age = [](const std::vector<Block>& blocks) { return blocks.empty() ? UINT64_MAX : blocks[0].freed_at; };
  while (stats_.bytes_cached > bytes) {
    // Free from the class with the oldest block, which is the least likely to be asked for again.
    std::vector<Block>& blocks = *std::ranges::min_element(cached_, {}, age);
    auto block = blocks.begin();
    for (; block != blocks.end() && stats_.bytes_cached > bytes; ++block) {
      system_free(block->data, block->bytes);
      stats_.bytes_cached -= block->bytes;
    }
    blocks.erase(blocks.begin(), block);
  }
}

memory::Stats CachingAllocator::stats() const {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

void CachingAllocator::reset_peak() {
  const std::scoped_lock lock(mutex_);
  stats_.peak_bytes_in_use = stats_.bytes_in_use;
}

size_t CachingAllocator::set_limit(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  std::swap(limit_, bytes);
  shrink_cache_to(room_for_cache());
  return bytes;
}

size_t CachingAllocator::set_cache_limit(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  std::swap(cache_limit_, bytes);
  shrink_cache_to(room_for_cache());
  return bytes;
}

void CachingAllocator::release_cache() {
  const std::scoped_lock lock(mutex_);
  shrink_cache_to(0);
}

}  // namespace reel

namespace reel::memory {

Stats stats(Device device) { return backend_for(device).allocator().stats(); }

void reset_peak(Device device) { backend_for(device).allocator().reset_peak(); }

size_t set_limit(size_t bytes, Device device) { return backend_for(device).allocator().set_limit(bytes); }

size_t set_cache_limit(size_t bytes, Device device) { return backend_for(device).allocator().set_cache_limit(bytes); }

void release_cache(Device device) {
  CachingAllocator& allocator = backend_for(device).allocator();
  graph::release_working_memory(allocator);
  allocator.release_cache();
}

}  // namespace reel::memory
