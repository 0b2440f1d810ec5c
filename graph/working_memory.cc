#include "reel/graph/working_memory.h"

#include <algorithm>
#include <list>
#include <map>
#include <mutex>
#include <set>

namespace reel::graph {
namespace {

// A graph leaves a much larger block alone. Otherwise a large graph on another thread would find its block taken, and
// allocate a second one.
bool suits(size_t block, size_t claim) { return claim <= block && claim >= block / 32; }

}  // namespace

// An asynchronous device runs kernels in order, so a block is free as soon as the kernels that use it are launched.
class WorkingMemory::Pool final : public Storage::Owner {
 public:
  explicit Pool(CachingAllocator& allocator) : allocator_(allocator) {}

  // Pools are never destroyed, so that a static object may hold a graph.
  static Pool& of(CachingAllocator& allocator) {
    static auto& mutex = *new std::mutex;
    static auto& pools = *new std::map<const CachingAllocator*, Pool>;
    const std::scoped_lock lock(mutex);
    return pools.try_emplace(&allocator, allocator).first->second;
  }

  void add_claim(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    claims_.insert(bytes);
  }

  void remove_claim(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    claims_.erase(claims_.find(bytes));
    blocks_.remove_if([&](const Block& block) {
      const auto above = claims_.upper_bound(block.bytes());
      return !block.is_lent && (above == claims_.begin() || !suits(block.bytes(), *std::prev(above)));
    });
  }

  Storage lend(size_t bytes, const void* preferred) {
    std::unique_lock lock(mutex_);
    Block* chosen = nullptr;
    for (Block& block : blocks_) {
      if (block.is_lent || !suits(block.bytes(), bytes)) continue;
      if (!chosen || block.memory.data() == preferred) chosen = &block;
    }
    if (!chosen) {
      drop_outgrown(bytes);
      lock.unlock();  // An allocation that is short of memory calls release_idle.
      Storage memory = allocator_.allocate(bytes);
      lock.lock();
      chosen = &blocks_.emplace_back(std::move(memory));
    }
    chosen->is_lent = true;
    return {chosen->memory.data(), chosen->bytes(), *this};
  }

  void release_idle() {
    const std::scoped_lock lock(mutex_);
    blocks_.remove_if([](const Block& block) { return !block.is_lent; });
  }

 private:
  struct Block {
    explicit Block(Storage given) : memory(std::move(given)) {}
    size_t bytes() const { return memory.bytes(); }

    Storage memory;
    bool is_lent = false;
  };

  void reclaim(void* data, size_t /*bytes*/) noexcept override {
    const std::scoped_lock lock(mutex_);
    std::ranges::find(blocks_, data, [](const Block& block) { return block.memory.data(); })->is_lent = false;
  }

  // Frees the idle blocks whose work a new block of `bytes` takes over.
  void drop_outgrown(size_t bytes) {
    size_t freed = 0;
    blocks_.remove_if([&](const Block& block) {
      const bool is_outgrown = !block.is_lent && suits(bytes, block.bytes());
      if (is_outgrown) freed += block.bytes();
      return is_outgrown;
    });
    // Nothing will ask the allocator's cache for those sizes again, so they must not make up much of it.
    if (freed > allocator_.stats().bytes_cached / 8) allocator_.release_cache();
  }

  CachingAllocator& allocator_;
  std::mutex mutex_;
  std::list<Block> blocks_;
  std::multiset<size_t> claims_;
};

WorkingMemory::WorkingMemory(CachingAllocator& allocator, size_t bytes) : pool_(Pool::of(allocator)), bytes_(bytes) {
  pool_.add_claim(bytes_);
}

WorkingMemory::~WorkingMemory() { pool_.remove_claim(bytes_); }

Storage WorkingMemory::borrow_block() {
  Storage block = pool_.lend(bytes_, last_block_);
  last_block_ = block.data();
  return block;
}

void release_working_memory(CachingAllocator& allocator) { WorkingMemory::Pool::of(allocator).release_idle(); }

}  // namespace reel::graph
