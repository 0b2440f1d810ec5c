// The transport of GPU tensors. NCCL checks nothing, so the ranks agree through MPI, in a call that the GPU's stream
// makes. That is also part of a CUDA graph, whose replay runs no other code on the host.
#pragma once

#include <set>
#include <utility>

#include "reel/device/cuda/communicator.h"
#include "reel/distributed/transport/channel.h"
#include "reel/distributed/transport/transport.h"

namespace reel::distributed {

/// It is never destroyed.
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
