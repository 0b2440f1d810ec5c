// Pile: device memory that grows piece by piece while a kernel runs, and is given back all at once.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "reel/core/allocator.h"
#include "reel/core/backend.h"

namespace reel::graph {

class Pile {
 public:
  explicit Pile(Backend& backend) : allocator_(backend.allocator()) {}

  /// Returns a piece that stays where it is.
  std::byte* take(size_t bytes) {
    size_t offset = reserve(used_, bytes);
    if (blocks_.empty() || used_ > blocks_.back().bytes()) {
      // Blocks grow geometrically, so there are few of them, and at most a fifth of the pile is unused.
      total_ += blocks_.emplace_back(allocator_.allocate(std::max({bytes, total_ / 4, size_t{4096}}))).bytes();
      offset = 0;
      used_ = bytes;
    }
    return static_cast<std::byte*>(blocks_.back().data()) + offset;
  }

  /// Like reserve_scratch, but only a large piece starts a cache line.
  static size_t reserve(size_t& total, size_t bytes) {
    const size_t alignment = bytes < 256 ? 8 : 64;
    total = (total + alignment - 1) / alignment * alignment + bytes;
    return total - bytes;
  }

 private:
  CachingAllocator& allocator_;
  std::vector<Storage> blocks_;
  size_t used_ = 0;  // Of the last block.
  size_t total_ = 0;
};

}  // namespace reel::graph
