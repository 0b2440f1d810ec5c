// Arena: allocates ranges of a buffer that grows as needed. It picks the smallest gap that fits, and merges adjacent
// gaps.
#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <set>
#include <utility>

namespace reel::graph {

class Arena {
 public:
  /// A step that reuses a range has to wait for the range's last user. To let steps overlap, small freed ranges rest
  /// for a while before they are reused, up to `allowance` bytes of them. Large ranges do not rest, since a step that
  /// uses one fills the device by itself.
  explicit Arena(size_t allowance) : allowance_(allowance) {}

  /// Returns the offset of a free range.
  size_t take(size_t bytes);
  void give_back(size_t offset, size_t bytes);

  size_t size() const { return end_; }

 private:
  void release(size_t offset, size_t bytes);
  void add_gap(size_t offset, size_t bytes);
  size_t remove_gap(size_t offset);

  size_t allowance_;
  size_t resting_bytes_ = 0;
  std::deque<std::pair<size_t, size_t>> resting_;
  std::map<size_t, size_t> gaps_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t end_ = 0;
};

}  // namespace reel::graph
