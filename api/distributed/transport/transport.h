// How one device's tensors travel between the ranks.
#pragma once

#include <memory>
#include <string>

#include "reel/core/storage.h"
#include "reel/device/collective.h"

namespace reel::distributed {

/// A collective, and the words for it, which all ranks must share before any element moves.
struct Exchange {
  Collective collective;
  std::string intent;
};

/// Exchanges take place in the order of the calls. One thread at a time may call.
class Transport {
 public:
  virtual void run(const Exchange& exchange, const void* input, void* output) = 0;

  /// Starts one in place, which goes on beside later kernels; and makes later kernels wait for all of those.
  virtual void start(const Exchange& exchange, std::shared_ptr<Storage> data) = 0;
  virtual void wait() = 0;

 protected:
  ~Transport() = default;
};

}  // namespace reel::distributed
