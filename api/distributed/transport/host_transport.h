// The transport of CPU tensors. MPI moves data only while it is being called, so a thread does that for `start`.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

#include "reel/distributed/transport/channel.h"
#include "reel/distributed/transport/transport.h"

namespace reel::distributed {

/// It is never destroyed.
class HostTransport final : public Transport {
 public:
  /// Without a channel, this is the only rank.
  explicit HostTransport(Channel* channel) : channel_(channel) {}

  void run(const Exchange& exchange, const void* input, void* output) override;
  void start(const Exchange& exchange, std::shared_ptr<Storage> data) override;
  void wait() override;

 private:
  struct Task {
    Exchange exchange;
    std::shared_ptr<Storage> data;
  };

  [[noreturn]] void work();

  Channel* channel_;
  std::thread worker_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> tasks_;      // The first is being worked on.
  std::exception_ptr failure_;  // Until `wait` has thrown it, tasks are dropped: the other ranks do not expect them.
};

}  // namespace reel::distributed
