// How one device's tensors travel between the ranks.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <utility>

#include "reel/core/storage.h"
#include "reel/device/collective.h"
#include "reel/device/cuda/communicator.h"
#include "reel/distributed/transport/channel.h"

namespace reel::distributed {

/// A collective and its description. All ranks must have the same description before any element moves.
struct Exchange {
  Collective collective;
  std::string intent;  ///< For `run`, it may be empty if the ranks' last agreement covers this collective too.
};

/// Exchanges take place in the order of the calls. One thread at a time may call.
class Transport {
 public:
  virtual void run(const Exchange& exchange, const void* input, void* output) = 0;

  /// Starts an in-place exchange, which overlaps with later kernels.
  virtual void start(const Exchange& exchange, std::shared_ptr<Storage> data) = 0;

  /// Makes later kernels wait for all exchanges that have been started.
  virtual void wait() = 0;

 protected:
  ~Transport() = default;
};

/// The transport of CPU tensors. MPI moves data only during calls to MPI, so a worker thread makes those calls for
/// `start`. The transport is never destroyed.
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
  std::deque<Task> tasks_;      // The worker is running the first task.
  std::exception_ptr failure_;  // Until `wait` has thrown it, tasks are dropped: the other ranks do not expect them.
};

/// The transport of GPU tensors. NCCL checks nothing, so the ranks agree on each collective through MPI, on a thread
/// beside the GPU's stream; see Communicator::Prelude. The transport is never destroyed.
class GpuTransport final : public Transport {
 public:
  /// Without a channel, this is the only rank.
  GpuTransport(cuda::Communicator& communicator, Channel* channel) : communicator_(communicator), channel_(channel) {}

  void run(const Exchange& exchange, const void* input, void* output) override;
  void start(const Exchange& exchange, std::shared_ptr<Storage> data) override;
  void wait() override;

 private:
  using Agreement = std::pair<Channel*, std::string>;

  cuda::Communicator::Prelude agreement_on(const std::string& intent);

  cuda::Communicator& communicator_;
  Channel* channel_;
  std::set<Agreement> agreements_;           // A CUDA graph may refer to any of them.
  std::set<std::shared_ptr<Storage>> busy_;  // The allocator does not know that another stream uses these.
};

}  // namespace reel::distributed
