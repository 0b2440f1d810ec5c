// A thread that runs tasks in order, beside a GPU's stream.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>

namespace reel::cuda {

/// Thread-safe, and never destroyed. Its thread starts with the first task.
class TaskQueue {
 public:
  /// The task must not throw, and must not use a GPU.
  void add(std::function<void()> task);

  /// Waits for the tasks that have been added so far.
  void wait();

 private:
  [[noreturn]] void work();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> waiting_;
  uint64_t added_ = 0;
  uint64_t done_ = 0;
};

}  // namespace reel::cuda
