#include "reel/device/cuda/host/task_queue.h"

#include <thread>
#include <utility>

namespace reel::cuda {

void TaskQueue::add(std::function<void()> task) {
  const std::scoped_lock lock(mutex_);
  if (added_ == 0) std::thread([this] { work(); }).detach();
  waiting_.push_back(std::move(task));
  ++added_;
  changed_.notify_all();
}

void TaskQueue::wait() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this, awaited = added_] { return done_ >= awaited; });
}

void TaskQueue::work() {
  for (std::unique_lock lock(mutex_);; changed_.notify_all()) {
    changed_.wait(lock, [this] { return !waiting_.empty(); });
    const std::function<void()> task = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    task();
    lock.lock();
    ++done_;
  }
}

}  // namespace reel::cuda
