// Slots: offsets in a block of memory, for pieces that come and go in a few sizes.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <map>
#include <vector>

namespace reel::code {

class Slots {
 public:
  explicit Slots(size_t start = 0) : size_(start) {}

  /// The slot is aligned to its size, or to a cache line.
  size_t take(size_t bytes) {
    bytes = rounded(bytes);
    if (std::vector<size_t>& free = free_[bytes]; !free.empty()) {
      const size_t offset = free.back();
      free.pop_back();
      return offset;
    }
    const size_t alignment = std::min(bytes, cache_line), offset = (size_ + alignment - 1) / alignment * alignment;
    size_ = offset + bytes;
    return offset;
  }

  void give_back(size_t offset, size_t bytes) { free_[rounded(bytes)].push_back(offset); }

  /// The size of the block, in whole cache lines.
  size_t size() const { return (size_ + cache_line - 1) / cache_line * cache_line; }

 private:
  static constexpr size_t cache_line = 64;

  static size_t rounded(size_t bytes) { return bytes <= 1 << 15 ? std::bit_ceil(bytes) : bytes; }

  size_t size_;
  std::map<size_t, std::vector<size_t>> free_;
};

}  // namespace reel::code
