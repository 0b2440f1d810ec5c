// Hands out ranges of a buffer that grows as needed: the smallest gap that fits, with neighbouring gaps merged.
#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <set>
#include <utility>

namespace reel::graph {

class Arena {
 public:
  /// Whoever takes a range over has to wait for its last user. So that steps may run side by side, small ranges rest a
  /// while, up to `allowance` bytes of them. A step with large ones fills the device by itself.
  explicit Arena(size_t allowance) : allowance_(allowance) {}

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
