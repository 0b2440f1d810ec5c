// Collectives between the GPUs of several processes, through NCCL.
#pragma once

#include <array>

#include "reel/core/device.h"
#include "reel/device/collective.h"

namespace reel::cuda {

/// One thread at a time may use it. Its methods only queue work, or record it in the CUDA graph that is being captured.
class Communicator {
 public:
  /// One rank makes it, and all join with it.
  using Id = std::array<char, 128>;
  static Id make_id();

  /// Returns when all ranks have joined. It is never destroyed, since that hangs while a CUDA graph still uses it.
  static Communicator& join(Device device, const Id& id, int rank, int size);

  /// If there is a function, the driver calls it just before the collective, which waits for it. It must not use a GPU.
  struct Prelude {
    void (*function)(void*) = nullptr;
    void* argument = nullptr;
  };

  /// Runs a collective after all work so far, and before all later work.
  virtual void run(const Collective& collective, const Prelude& prelude, const void* input, void* output) = 0;

  /// Runs one in place, beside later kernels; and makes later kernels wait for those.
  virtual void start(const Collective& collective, const Prelude& prelude, void* data) = 0;
  virtual void wait() = 0;

 protected:
  ~Communicator() = default;
};

}  // namespace reel::cuda
