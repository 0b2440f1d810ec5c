#include "reel/graph/passes/arena.h"

#include <algorithm>

namespace reel::graph {
namespace {

constexpr size_t most_resting = 64, largest_resting = 4 << 20;

size_t rounded(size_t bytes) { return (std::max<size_t>(bytes, 1) + 63) / 64 * 64; }

}  // namespace

size_t Arena::take(size_t bytes) {
  bytes = rounded(bytes);
  if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
    const auto [size, offset] = *fit;
    remove_gap(offset);
    if (size > bytes) add_gap(offset + bytes, size - bytes);
    return offset;
  }
  size_t offset = end_;
  if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == end_) {
    remove_gap(offset = gaps_.rbegin()->first);
  }
  end_ = offset + bytes;
  return offset;
}

void Arena::give_back(size_t offset, size_t bytes) {
  bytes = rounded(bytes);
  if (bytes > std::min(allowance_, largest_resting)) return release(offset, bytes);
  resting_.emplace_back(offset, bytes);
  for (resting_bytes_ += bytes; resting_.size() > most_resting || resting_bytes_ > allowance_; resting_.pop_front()) {
    release(resting_.front().first, resting_.front().second);
    resting_bytes_ -= resting_.front().second;
  }
}

void Arena::release(size_t offset, size_t bytes) {
  if (gaps_.contains(offset + bytes)) bytes += remove_gap(offset + bytes);
  if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
    if (--before; before->first + before->second == offset) bytes += remove_gap(offset = before->first);
  }
  add_gap(offset, bytes);
}

void Arena::add_gap(size_t offset, size_t bytes) {
  gaps_[offset] = bytes;
  by_size_.emplace(bytes, offset);
}

size_t Arena::remove_gap(size_t offset) {
  const size_t bytes = gaps_.extract(offset).mapped();
  by_size_.erase({bytes, offset});
  return bytes;
}

}  // namespace reel::graph
