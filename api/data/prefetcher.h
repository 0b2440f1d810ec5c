// Threads that make numbered batches ahead of their use.
#pragma once

#include <unistd.h>

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

#include "reel/core/tensor.h"

namespace reel::data::detail {

class Prefetcher {
 public:
  using Make = std::function<std::vector<Tensor>(int64_t number, const std::stop_token& stop)>;

  /// Makes the batches from `first` up to `end`, at most `ahead` beyond those that have been taken.
  Prefetcher(Make make, int64_t first, int64_t end, int64_t workers, int64_t ahead);
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  ~Prefetcher();

  /// The number of the batch that `take` gives next.
  int64_t position() const { return taken_; }

  /// False in a child of `fork`, which has none of the threads. There it can be neither used nor destroyed.
  bool is_in_own_process() const { return process_ == getpid(); }

  /// Waits for that batch, or throws what its making threw.
  std::vector<Tensor> take();

 private:
  struct Outcome {
    std::vector<Tensor> batch;
    std::exception_ptr error;
  };

  void work(const std::stop_token& stop);

  pid_t process_ = getpid();
  Make make_;
  int64_t end_, ahead_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  int64_t taken_, begun_;
  std::map<int64_t, Outcome> done_;
  std::vector<std::jthread> workers_;  // Last, so that they end before all that they use.
};

struct DeleteInOwnProcess {
  void operator()(const Prefetcher* prefetcher) const {
    if (prefetcher->is_in_own_process()) delete prefetcher;
  }
};

}  // namespace reel::data::detail
